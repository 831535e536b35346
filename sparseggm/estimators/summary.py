"""A fit in words: what was read, what was done to it, what came out, and how far to trust it."""

import sys
import textwrap
from collections.abc import Sequence
from html import escape

import numpy as np

from sparseggm.estimators.network import Network
from sparseggm.estimators.words import count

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
    facts, solution = network.facts, network.solution
    rows = [*network.describe_data(), *_screening(network), *_missing(network), ("Centring", _centring(network))]
    rows += [("Model", _model(network)), ("Penalty", _penalty(network)), ("Network", _edges(network))]
    verdict = "certified" if solution.converged else "NOT CERTIFIED"
    rows.append(
        (
            "Certificate",
            f"duality gap {solution.gap:.1e} against tol {facts.tol:g}: {verdict} ({solution.solver} solver)",
        )
    )
    if (sure := network.uncertainty) is not None:
        rows.append(("Intervals", f"{sure.level:.0%}, by {sure.method}"))
    rows.append(("Time", f"{facts.seconds:.2g} s" if facts.seconds < 10 else f"{facts.seconds:.0f} s"))
    return rows + [("Note", note) for note in [*facts.notes, *_advice(network)]]


def _screening(network: Network) -> list[tuple[str, str]]:
    found, parts = network.facts.screening, []
    if rows := [str(row) for row, column in found.outliers if column is None]:
        parts.append(f"{count(len(rows), 'row')} far out in many columns ({_some(rows)})")
    if cells := [f"{column} in row {row}" for row, column in found.outliers if column is not None]:
        parts.append(f"{count(len(cells), 'wild cell')} ({_some(cells)})")
    if not found.is_applied:
        seen = f"Fitted as given: {' and '.join(parts)}. robust=True leaves them out." if parts else None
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
    values, rows = count(facts.n_missing, "value"), count(facts.n_incomplete, "row")
    text = f"{values} ({facts.n_missing / facts.n_values:.1%}) in {rows}; no row is dropped"
    if facts.n_em_steps:
        text += ". Fitted by EM, which is not convex: the gap covers its last M step"
    return [("Missing", text)]


def _centring(network: Network) -> str:
    facts, centring, layout = network.facts, network.centring, network.layout
    steps = [_MARGINS[facts.margins]] if facts.margins in _MARGINS else []
    if layout.covariates:
        steps.append(f"regressed on {', '.join(map(str, layout.covariates))}")
    by_batch = len(layout.batches) > 1 and centring.center in ("time", "variable", "both")
    steps.append(network.describe_centring() + ", batch by batch" * by_batch)
    steps.append("penalised on the correlation scale" if facts.standardize else "not scaled")
    steps += network.describe_n()
    return "; ".join(steps)


def _model(network: Network) -> str:
    text = f"{network.facts.model}; {count(network.declared.n_parameters, 'parameter')}"
    if network.solution.low_rank is not None:
        text += f"; {count(network.solution.ranks.max(), 'hidden variable')}"
    return text


def _penalty(network: Network) -> str:
    facts = network.facts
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
        text += f"; for new data, a ridge of {facts.ridge:g} and variances widened by {facts.widening - 1:.1%}"
    return text


def _edges(network: Network) -> str:
    return f"{network.describe_edges()}; {count(network.solution.df, 'distinct non-zero parameter')}"


def _advice(network: Network) -> list[str]:
    facts, solution = network.facts, network.solution
    n_diagonal = len(np.unique(solution.diagonal_places))
    n_edges, n_possible = len(solution.cells) - n_diagonal, network.declared.n_parameters - n_diagonal
    if facts.refitted and solution.alpha > 0:
        return [
            "Some variables are exact combinations of others, so the refit keeps alpha = "
            f"{solution.alpha:.2g}. Remove the copies: they head the list of edges."
        ]
    if n_edges == 0 and n_possible > 0:
        if network.path and facts.n < _FEW_SAMPLES:
            return [
                f"The graph is empty, but n = {facts.n:.3g} can show only very strong edges: that is no evidence of "
                f"independence. To rank the likeliest, give a small alpha such as {1 / np.sqrt(facts.n + 1):.2g}."
            ]
        if network.path:
            return [
                f"The graph is empty: no edge improves the fit enough for {facts.criterion.upper()}. "
                "For a denser and less certain graph, try criterion='cv' with adaptive=False, or give alpha."
            ]
        return [
            f"The graph is empty: edges appear only below alpha = {facts.alpha_max:.3g}. Lower alpha, "
            "or leave it out to have it chosen."
        ]
    if n_possible >= 30 and n_edges > _DENSE_SHARE * n_possible and facts.alpha > 0:
        remedy = (
            "a larger gamma with criterion='ebic'"
            if network.path
            else "a larger alpha, or leave it out to have it chosen"
        )
        return [
            f"The graph is dense, with {n_edges / n_possible:.0%} of the possible edges. "
            "A small penalty does that, and so "
            f"do batches and hidden common causes. Try {remedy}, covariates, or penalty=LowRank()."
        ]
    return []
