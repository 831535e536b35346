"""A fit in words: what was read, what was done to it, what came out, and how far to trust it."""

import textwrap
from html import escape

import numpy as np

from sparseggm.core.couplings import rank_of
from sparseggm.data.centring import CENTRES
from sparseggm.data.times import spacings
from sparseggm.estimators.network import Network

_DENSE_SHARE = 0.4
_MARGINS = {
    "nonparanormal": "turned into normal scores",
    "spearman": "correlated by Spearman's ρ",
    "kendall": "correlated by Kendall's τ",
}


class Summary(str):
    """Text that shows as itself, without quotes, at a prompt and in a notebook."""

    def __repr__(self) -> str:
        return str(self)


def summarise(network: Network) -> Summary:
    lines = (
        textwrap.fill(text, 100, initial_indent=f"{label:<13}", subsequent_indent=13 * " ")
        for label, text in describe(network)
    )
    return Summary("\n".join(lines))


def as_html(network: Network) -> str:
    rows = "".join(
        f"<tr><th>{label}</th><td style='text-align:left'>{escape(text)}</td></tr>" for label, text in describe(network)
    )
    return f"<table>{rows}</table>" + network.edges().head(10).to_html(index=False, float_format="{:.3g}".format)


def describe(network: Network) -> list[tuple[str, str]]:
    """The summary as labelled sentences."""
    facts, solution = network.facts, network.solution
    rows = [("Data", _data(network)), *_times(network), *_missing(network), ("Centring", _centring(network))]
    rows += [("Model", _model(network)), ("Penalty", _penalty(network)), ("Network", _edges(network))]
    verdict = "certified" if solution.converged else "NOT CERTIFIED"
    rows.append(
        (
            "Certificate",
            f"duality gap {solution.gap:.1e} against tol {facts['tol']:g}: {verdict} ({solution.solver} solver)",
        )
    )
    if (sure := network.uncertainty) is not None:
        rows.append(("Intervals", f"{sure.level:.0%}, by {sure.method}"))
    rows.append(("Time", f"{facts['seconds']:.2g} s" if facts["seconds"] < 10 else f"{facts['seconds']:.0f} s"))
    return rows + [("Note", note) for note in [*facts["notes"], *_advice(network)]]


def count(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if number == 1 else 'es' if noun.endswith('ch') else 's'}"


def _data(network: Network) -> str:
    layout, sizes = network.layout, network.facts["sizes"]
    text = count(len(layout.variables), "variable")
    if network.axis == "group":
        return f"{text} in {count(len(sizes), 'group')}: " + ", ".join(
            f"{name} ({size})" for name, size in zip(layout.times, sizes, strict=True)
        )
    if network.axis == "time":
        text += f" at {count(len(layout.times), 'time')}"
    text += f" from {count(sum(sizes), 'replicate' if network.axis else 'sample')}"
    if len(layout.batches) > 1:
        shown = ", ".join(f"{name} ({size})" for name, size in zip(layout.batches[:6], sizes, strict=False))
        text += f" in {count(len(sizes), 'batch')}: {shown}" + ", ..." * (len(sizes) > 6)
    return text + ", given as a covariance" * network.facts["from_covariance"]


def _times(network: Network) -> list[tuple[str, str]]:
    if network.axis != "time":
        return []
    labels = [str(time).removesuffix(" 00:00:00") for time in network.layout.times]
    text = ", ".join(labels if len(labels) <= 12 else [*labels[:3], "...", labels[-1]])
    if not np.allclose(spacings(network.layout.times), 1):
        text += ": unevenly spaced, and a lag is one step however long"
    return [("Times", text)]


def _missing(network: Network) -> list[tuple[str, str]]:
    facts = network.facts
    if not facts["n_missing"]:
        return []
    values, rows = count(facts["n_missing"], "value"), count(facts["n_incomplete"], "row")
    text = f"{values} ({facts['n_missing'] / facts['n_values']:.1%}) in {rows}; no row is dropped"
    if facts["n_em_steps"]:
        text += ". Fitted by EM, which is not convex: the gap covers its last M step"
    return [("Missing", text)]


def _centring(network: Network) -> str:
    facts, centring, layout = network.facts, network.centring, network.layout
    steps = [_MARGINS[facts["margins"]]] if facts["margins"] in _MARGINS else []
    if layout.covariates:
        steps.append(f"regressed on {', '.join(map(str, layout.covariates))}")
    how = CENTRES[centring.center]
    if centring.center == "time" and network.axis != "time":
        how = "within each group" if network.axis else "on each variable's mean"
    by_batch = len(layout.batches) > 1 and centring.center in ("time", "variable", "both")
    steps.append(f"centred {how}" + ", batch by batch" * by_batch)
    steps.append("penalised on the correlation scale" if facts["standardize"] else "not scaled")
    if network.axis != "group" and facts["n"] != sum(facts["sizes"]):
        steps.append(f"that leaves n = {facts['n']:.4g}")
    return "; ".join(steps)


def _model(network: Network) -> str:
    text = f"{network.facts['model']}; {count(network.declared.n_parameters, 'parameter')}"
    if (low_rank := network.solution.low_rank) is not None:
        text += f"; {count(rank_of(low_rank).max(), 'hidden variable')}"
    return text


def _penalty(network: Network) -> str:
    facts = network.facts
    shape = facts["shrinkage"].upper().replace("LASSO", "lasso")
    text = f"{'adaptive ' * facts['adaptive']}{shape}, alpha = {facts['alpha']:.4g}"
    if facts["budget"] is not None:
        text += f" (from the budget {facts['budget']:g})"
    if facts["penalty"]:
        text += f", and a {facts['penalty']} penalty of strength {facts['strength']:.3g}"
    if len(network.path) > 1:
        gamma = f" (γ = {facts['gamma']:g})" if facts["criterion"] == "ebic" else ""
        text += f"; the best of {len(network.path)} by {facts['criterion'].upper()}{gamma}"
    return text + "; edges refitted to undo the shrinkage" * facts["refitted"]


def _edges(network: Network) -> str:
    solution, p = network.solution, network.band.n_variables
    rows, columns = network.band.positions(solution.cells)
    lags = (columns // p - rows // p)[rows != columns]
    text = count(len(lags), "edge")
    if network.axis == "time" and len(lags):
        text += f": {np.sum(lags == 0):,} within a time and {np.sum(lags > 0):,} across times"
    return f"{text}; {count(solution.df, 'distinct non-zero parameter')}"


def _advice(network: Network) -> list[str]:
    facts, solution = network.facts, network.solution
    n_diagonal = len(np.unique(solution.diagonal_places))
    n_edges, n_possible = len(solution.cells) - n_diagonal, network.declared.n_parameters - n_diagonal
    if facts["refitted"] and solution.alpha > 0:
        return [
            "Some variables are exact combinations of others, so the refit keeps alpha = "
            f"{solution.alpha:.2g}. Remove the copies: they head the list of edges."
        ]
    if n_edges == 0 and n_possible > 0:
        if network.path:
            return [
                f"The graph is empty: no edge improves the fit enough for {facts['criterion'].upper()}. "
                "For a denser and less certain graph, try criterion='cv' with adaptive=False, or give alpha."
            ]
        return [
            f"The graph is empty: edges appear only below alpha = {facts['largest_alpha']:.3g}. Lower alpha, "
            "or leave it out to have it chosen."
        ]
    if n_possible >= 30 and n_edges > _DENSE_SHARE * n_possible and facts["alpha"] > 0:
        remedy = (
            "a larger gamma with criterion='ebic'"
            if network.path
            else "a larger alpha, or leave it out to have it chosen"
        )
        return [
            f"The graph is dense, with {n_edges / n_possible:.0%} of the possible edges. "
            "A small penalty does that, and so "
            f"do trends, batches and hidden common causes. Try {remedy}, covariates, or penalty=LowRank()."
        ]
    return []
