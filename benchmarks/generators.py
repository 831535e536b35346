"""The three generators, against their literal definitions and against glassoFast."""

import resource
from collections.abc import Iterator
from functools import partial

import networkx as nx
import numpy as np
from peers import BLOCKED, in_r
from scipy.stats import wishart
from timing import Row, Timing, against, best_of, limited

from sparseggm.simulate import complete, ground_truth, named_graph

LITERAL_SECONDS = 55


def literal_kim(graph: nx.Graph) -> None:
    others = nx.to_numpy_array(graph) == 0
    Z = np.random.default_rng(0).standard_normal((len(graph) + 100, len(graph)))
    for t in range(1, len(graph)):
        earlier = Z[:, :t][:, others[t, :t]]
        Z[:, t] -= earlier @ np.linalg.solve(earlier.T @ earlier, Z[:, t] @ earlier)
    Z.T @ Z


def literal_ipf(W: np.ndarray, graph: nx.Graph) -> None:
    covariance, cliques = np.eye(len(W)), list(nx.find_cliques(graph))
    kept = nx.to_numpy_array(graph) + np.eye(len(W)) > 0
    while np.abs(covariance - W)[kept].max() > 1e-9:
        for clique in cliques:
            block = np.ix_(clique, clique)
            slopes = np.linalg.solve(covariance[block], covariance[clique])
            covariance += slopes.T @ ((W[block] - covariance[block]) @ slopes)


def _draw(p: int, r: float) -> np.ndarray:
    return wishart.rvs(p, ((1 - r) * np.eye(p) + r) / p, random_state=1)


def completions() -> Iterator[Row]:
    for r in (0.0, 0.3, 0.6):
        for name, p in [
            ("erdos_renyi", 100),
            ("watts_strogatz", 500),
            ("barabasi_albert", 1000),
            ("erdos_renyi", 1500),
        ]:
            W, graph = _draw(p, r), named_graph(name, p, 4, 1)
            weights = np.where(nx.to_numpy_array(graph) + np.eye(p) > 0, 0.0, BLOCKED)
            ours = best_of(partial(complete, W, graph, "htf"))
            theirs = in_r("glassoFast", W, [1.0], 60, weights, 1e-8)
            yield against(
                f"HTF, r = {r}",
                f"{name} {p}",
                "glassoFast",
                ours,
                theirs,
                lambda P, ours=ours: np.abs(np.linalg.inv(P) - ours.value).max(),
            )


def literal() -> Iterator[Row]:
    graph = named_graph("barabasi_albert", 1000, 4, 1)
    theirs = limited(partial(best_of, partial(literal_kim, graph)), LITERAL_SECONDS)
    yield against("Kim", "barabasi_albert 1000", "its definition", best_of(partial(ground_truth, graph, "kim")), theirs)
    for r in (0.0, 0.3, 0.6):
        ours = best_of(partial(complete, W := _draw(1000, r), graph, "ipf"))
        theirs = limited(partial(best_of, partial(literal_ipf, W, graph)), LITERAL_SECONDS)
        yield against("IPF", f"barabasi_albert 1000, r = {r}", "its definition", ours, theirs)


def _peak(method: str) -> Timing:
    graph, before = (named_graph("barabasi_albert", 5000, 4, 1), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    seconds = best_of(partial(ground_truth, graph, method), most=1).seconds
    return Timing(seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 2**20)


def largest() -> Iterator[Row]:
    for method in ("kim", "ipf", "htf"):
        timing = limited(partial(_peak, method), 300)
        yield Row(
            "p = 5,000",
            f"{method} in {timing.seconds:.0f} s; memory in GiB",
            "one dense matrix",
            timing.value,
            8 * 5000**2 / 2**30,
        )
