"""The tests of a fit's edges, and their replication across batches, in words."""

import numpy as np

from sparseggm.estimators.words import count
from sparseggm.linalg.band import Array
from sparseggm.selection.replication import LEVEL, Replication
from sparseggm.selection.significance import METHODS, EdgeTests


def describe_tests(tests: EdgeTests, is_edge: Array) -> str:
    if tests.fdr is None:
        text = f"{np.sum(tests.q_value <= 0.05):,} of the {count(is_edge.sum(), 'edge')} pass at a false discovery rate"
        text += f" of 0.05, among {count(tests.n_tests, 'test')}"
    else:
        text = f"{np.sum(tests.q_value <= tests.fdr):,} of {count(tests.n_tests, 'possible edge')} pass at a false "
        text += f"discovery rate of {tests.fdr:g}"
    text += f"; each pair given {METHODS[tests.method]}"
    if tests.widening > 1:
        text += (
            f"; errors widened by {tests.widening - 1:.0%}, since the network is too dense to find all the neighbours"
        )
    return text + f"; {tests.level:.0%} intervals"


def describe_replication(batches: Replication, is_edge: Array) -> str:
    n_parts, n_edges = len(batches.parts), is_edge.sum()
    unit = "batches" if all(len(part) == 1 for part in batches.parts) else "sets of batches"
    where = f"in both {unit}" if n_parts == 2 else f"without the most favourable of {n_parts} {unit}"
    return (
        f"{batches.replicated.sum():,} of the {count(n_edges, 'edge')} hold {where}. Their values differ between the "
        f"{unit} for {np.sum(batches.heterogeneity_p < LEVEL):,} (p < {LEVEL:g}), where chance would give about "
        f"{LEVEL * n_edges:,.0f}"
    )
