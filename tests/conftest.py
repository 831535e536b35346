import matplotlib
import networkx as nx
import pytest

from sparseggm.simulate import dynamic_truth
from sparseggm.structures import Dynamic

matplotlib.use("Agg")


@pytest.fixture(scope="session")
def chain():
    return dynamic_truth(Dynamic(4, 6), nx.path_graph("abcd"), nx.DiGraph([("a", "d")]), 0.9, random_state=0)


@pytest.fixture
def panel(chain):
    """A tidy table of 30 replicates in two batches, whose labels restart, at uneven times."""
    table = chain.sample(30, random_state=1)
    table.insert(0, "batch", table["replicate"].map(lambda r: "early" if r < 18 else "late"))
    return table.assign(
        replicate=table["replicate"] % 18, time=table["time"].map(dict(enumerate([0, 2, 4, 10, 24, 48])))
    )
