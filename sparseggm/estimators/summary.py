"""A fit in words: what was read, what was done to it, what came out, and how far to trust it."""

import sys
import textwrap
from collections.abc import Sequence
from html import escape

import numpy as np

from sparseggm.estimators.network import Network
from sparseggm.estimators.words import count, syntax

_DENSE_SHARE = 0.4
_FEW_SAMPLES = 40
_MARGINS = {
    "nonparanormal": "turned into normal scores",
    "spearman": "correlated by Spearman's rho",
    "kendall": "correlated by Kendall's tau",
    "polychoric": "correlated as latent normal variables (polychoric and polyserial)",
    "clr": "turned into log-ratios, with each row's total unknown",
}


class Summary(str):
    """Text that shows as itself, without quotes, at a prompt and in a notebook."""

    def __str__(self) -> str:
        """For `print`: a letter that the console lacks is escaped."""
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        return self.encode(encoding, "backslashreplace").decode(encoding)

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
    facts = network.facts
    rows = [*network.describe_data(), *_screening(network), *_missing(network), ("Centring", _centring(network))]
    rows += [("Model", _model(network)), ("Penalty", _penalty(network)), ("Network", _edges(network))]
    rows += [*network.describe_evidence(), ("Certificate", _certificate(network))]
    if (sure := network.uncertainty) is not None:
        rows.append(("Intervals", f"{sure.level:.0%}, by {sure.method}"))
    rows.append(("Time", f"{facts.seconds:.2g} s" if facts.seconds < 10 else f"{facts.seconds:.0f} s"))
    return rows + [("Note", note) for note in [*facts.notes, *advice(network)]]


def chosen_rate(network: Network) -> float | None:
    """The false discovery rate, if tests chose the edges."""
    return None if network.tests is None else network.tests.fdr


def _screening(network: Network) -> list[tuple[str, str]]:
    found, parts = network.facts.screening, []
    if rows := [str(row) for row, column in found.outliers if column is None]:
        parts.append(f"{count(len(rows), 'row')} far out in many columns ({_some(rows)})")
    if cells := [f"{column} in row {row}" for row, column in found.outliers if column is not None]:
        parts.append(f"{count(len(cells), 'wild cell')} ({_some(cells)})")
    if not found.is_applied:
        remedy = syntax("robust=True", "--robust")
        seen = f"Fitted as given: {' and '.join(parts)}. {remedy} leaves them out." if parts else None
        return [("Caution", text) for text in (found.fault, seen) if text]
    parts = [f"left out {' and '.join(parts)}"] * bool(parts)
    if found.skewed:
        parts.append(f"gave normal scores to {count(len(found.skewed), 'skewed column')} ({_some(found.skewed)})")
    if found.design_effect > 1.05:
        cause = "neighbouring rows are alike" if found.is_serial else "rows are copies, or share clusters or batches"
        parts.append(f"{cause}, so {found.design_effect:.2g} count as one")
    return [("Discounted", "; ".join(parts))] * bool(parts)


def _some(items: Sequence[object]) -> str:
    return ", ".join(map(str, items[:6])) + ", ..." * (len(items) > 6)


def _missing(network: Network) -> list[tuple[str, str]]:
    facts = network.facts
    if not facts.n_missing:
        return []
    # A time that a series skipped is fitted as an empty row, though the user's table may have no such row.
    is_course, share = network.block_name == "time", f"({facts.n_missing / facts.n_values:.1%})"
    if is_course and facts.n_missing == facts.n_incomplete * len(network.layout.variables):
        label, text = "Gaps", f"the series skip {count(facts.n_incomplete, 'time')} {share}; no row is dropped"
    else:
        label, text = "Missing", f"{count(facts.n_missing, 'value')} {share} in {count(facts.n_incomplete, 'row')}"
        text += ", where a time that a series skips counts as an empty row" * is_course + "; no row is dropped"
    if facts.n_em_steps:
        text += ". Fitted by EM, which is not convex: the duality gap covers its last M step"
    return [(label, text)]


def _centring(network: Network) -> str:
    facts, centring, layout = network.facts, network.centring, network.layout
    steps = [_MARGINS[facts.margins]] if facts.margins in _MARGINS else []
    if layout.covariates:
        steps.append(f"regressed on {', '.join(map(str, layout.covariates))}")
    by_batch = len(layout.batches) > 1 and centring.center in ("time", "variable", "both")
    centred = network.describe_centring().replace("is between_", syntax("is between_", "--out writes as between.csv"))
    steps.append(centred + ", batch by batch" * by_batch)
    steps.append("penalised on the correlation scale" if facts.standardize else "not scaled")
    steps += network.describe_n()
    return "; ".join(steps)


def _model(network: Network) -> str:
    text = f"{network.facts.model}; {count(network.declared.n_parameters, 'parameter')}"
    text += f", which take {count(network.solution.df, 'distinct non-zero value')}"
    if network.solution.low_rank is not None:
        text += f"; {count(network.solution.ranks.max(), 'hidden variable')}"
    return text


def _penalty(network: Network) -> str:
    facts = network.facts
    if (rate := chosen_rate(network)) is not None:
        return f"none chose the edges: tests did, at a false discovery rate of {rate:g}"
    shape = facts.shrinkage.upper().replace("LASSO", "lasso")
    text = f"{'adaptive ' * facts.adaptive}{shape}, alpha = {facts.alpha:.4g}"
    if facts.budget is not None:
        text += f" (from the budget {facts.budget:g})"
    if facts.penalty:
        text += f", and a {facts.penalty} penalty of strength {facts.strength:.3g}"
    if len(network.path) > 1:
        text += f"; the best of {len(network.path)} by {facts.criterion_label}"
    text += "; edges refitted to undo the shrinkage" * facts.refitted
    if facts.ridge or facts.widening > 1:
        text += f"; for new data, a ridge of {facts.ridge:.2g} and variances widened by {facts.widening - 1:.1%}"
    return text


def _edges(network: Network) -> str:
    text, axis, solution = network.describe_edges(), network.block_name, network.solution
    rows, columns, _ = solution.entries()
    rows, columns, p = rows[rows != columns], columns[rows != columns], network.band.n_variables
    n_listed = np.not_equal(*network.band.positions(solution.cells)).sum()
    if len(rows) and (axis == "group" or (axis and not network.declared.is_stationary)):
        sizes = np.bincount(rows // p, minlength=network.band.n_times)
        span = " to ".join(f"{size:,}" for size in sorted({sizes.min(), sizes.max()}))
        total = "that is the sum" if len(rows) == n_listed else f"ties make them {len(rows):,}"
        text += f"; {total} over {count(len(sizes), axis)}, which have {span} each"
    elif not axis and len(rows) > n_listed:
        text += f", for {count(len(rows), 'pair')} of variables"
    if solution.n_edges < n_listed:
        text += f"; equal edges count once in the search, which leaves {solution.n_edges:,}"
    return text


def _certificate(network: Network) -> str:
    solution = network.solution
    verdict = "certified" if solution.converged else "NOT CERTIFIED"
    return (
        f"duality gap {solution.gap:.1e} against tol {network.facts.tol:g}: {verdict} ({solution.solver} solver). "
        "This covers the arithmetic only, and not whether the edges are real"
    )


def advice(network: Network) -> list[str]:
    """What to make of a graph that is empty, dense or from few samples, and what to try."""
    facts, solution = network.facts, network.solution
    n_diagonal = len(np.unique(solution.diagonal_places))
    n_edges, n_possible = len(solution.cells) - n_diagonal, network.declared.n_parameters - n_diagonal
    ranking = syntax("sg.edge_tests(X)", "--pairs FILE") + " ranks every pair, with q-values"
    if chosen_rate(network) is not None:
        return [f"No pair passes the tests, which is no evidence of independence. {ranking}."] * (n_edges == 0)
    if facts.refitted and solution.alpha > 0:
        return [
            "Some variables are exact combinations of others, so the refit keeps alpha = "
            f"{solution.alpha:.2g}. Remove the copies: they head the list of edges."
        ]
    alpha = syntax("alpha", "--alpha")
    testing = f"{ranking}, and {syntax('fdr=0.1', '--fdr 0.1')} keeps those that pass at that false discovery rate."
    if network.path and facts.n < _FEW_SAMPLES and n_possible > 0:
        opening = f"With n = {facts.n:.3g}," if n_edges else f"The graph is empty, but with n = {facts.n:.3g}"
        return [f"{opening} only very strong edges can show: a missing one is no evidence of independence. {ranking}."]
    if n_edges == 0 and n_possible > 0:
        if network.path:
            return [f"The graph is empty: no edge improves the fit enough for {facts.criterion.upper()}. {testing}"]
        return [
            f"The graph is empty: edges appear only below alpha = {facts.alpha_max:.3g}. Lower {alpha}, "
            "or leave it out to have it chosen."
        ]
    if n_possible >= 30 and n_edges > _DENSE_SHARE * n_possible and facts.alpha > 0:
        sparser = syntax("a larger gamma with criterion='ebic'", "a larger --gamma with --criterion ebic")
        if not network.path:
            sparser = f"a larger {alpha}, or leave it out to have it chosen"
        causes = syntax("batch, covariates or penalty=LowRank()", "--batch, --covariates or --penalty hidden")
        return [
            f"The graph is dense, with {n_edges / n_possible:.0%} of the possible edges. A small penalty does that: "
            f"try {sparser}. So do batches and common causes: try {causes}."
        ]
    return []
