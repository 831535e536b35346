"""What a fit remembers about its data and its search, as plain numbers and words."""

from dataclasses import dataclass, replace

import numpy as np

from sparseggm.data.screening import Screening
from sparseggm.selection.search import Selection
from sparseggm.selection.tuning import Tuning
from sparseggm.solvers import alpha_max


@dataclass(frozen=True, kw_only=True)
class Facts:
    """For the summary. These fields are part of the saved format.

    Attributes
    ----------
    sizes
        The replicates in each batch, or the rows in each group.
    n
        The n of the likelihood.
    n_series
        The unbroken runs of times.
    n_incomplete
        The rows that hold the `n_missing` values.
    alpha_max
        Where the first edge would enter, if there is none.
    criterion, criterion_label
        Its column in the path, and its name in a sentence.
    penalty, links_blocks
        The second penalty's name, and whether it lets the network differ between times or groups.
    ridge, widening
        How far the values were shrunk for the sake of new data.
    """

    model: str
    from_covariance: bool
    sizes: list[float]
    n: float
    n_values: float
    n_series: int
    n_missing: int
    n_incomplete: int
    n_em_steps: int
    margins: str
    standardize: bool
    alpha: float
    alpha_max: float | None
    budget: float | None
    penalty: str | None
    links_blocks: bool
    strength: float | None
    shrinkage: str
    criterion: str
    criterion_label: str
    adaptive: bool
    refitted: bool
    tol: float
    seconds: float
    notes: list[str]
    screening: Screening
    ridge: float
    widening: float

    @classmethod
    def of(cls, selection: Selection, tuning: Tuning, model: str, seconds: float) -> "Facts":
        fit, task, data = selection.fit, selection.fit.task, selection.fit.task.data
        coupling = task.problem.coupling
        return cls(
            model=model,
            from_covariance=data is None,
            sizes=[task.moments.n] if data is None else np.unique(data.strata, return_counts=True)[1].tolist(),
            n=float(task.n),
            n_values=task.n_values if data is None else data.values.size,
            n_series=0 if data is None else int(np.count_nonzero(~data.follows)),
            n_missing=data.n_missing if data else 0,
            n_incomplete=int(np.isnan(data.values).any(axis=1).sum()) if data and data.n_missing else 0,
            n_em_steps=fit.n_em_steps,
            margins=task.design.margins,
            standardize=task.design.standardize,
            alpha=selection.alpha,
            alpha_max=None if fit.n_edges else alpha_max(replace(task.problem, pattern=selection.pattern)),
            budget=tuning.budget,
            penalty=None if coupling is None else coupling.name,
            links_blocks=coupling is not None and coupling.links_blocks,
            strength=selection.strength,
            shrinkage=tuning.shrinkage,
            criterion=tuning.criterion.name,
            criterion_label=str(tuning.criterion),
            adaptive=tuning.adaptive,
            refitted=selection.refitted,
            tol=task.tol,
            seconds=seconds,
            notes=selection.notes,
            screening=task.screening,
            ridge=selection.ridge,
            widening=selection.widening,
        )
