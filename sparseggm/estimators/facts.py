"""What a fit remembers about its data and its search, as plain numbers and words."""

from dataclasses import replace
from typing import Any

import numpy as np

from sparseggm.selection.plan import Plan
from sparseggm.selection.search import Choice
from sparseggm.selection.task import Task
from sparseggm.solvers import largest_alpha


def gather_facts(task: Task, plan: Plan, choice: Choice) -> dict[str, Any]:
    sample, sizes = task.sample, [task.moments.n]
    if sample is not None:
        sizes = (sample.counts if task.recipe.grouped else np.bincount(sample.batches)).tolist()
    n_missing = 0 if sample is None else sample.n_missing
    return {
        "from_covariance": sample is None,
        "sizes": sizes,
        "n": task.moments.n,
        "n_values": (task.moments.n if sample is None else sample.size) * task.problem.band.size,
        "n_missing": n_missing,
        "n_incomplete": int(sample.missing.any(axis=2).sum()) if sample and n_missing else 0,
        "n_em_steps": choice.fit.n_em_steps,
        "margins": task.recipe.margins,
        "standardize": task.recipe.standardize,
        "alpha": choice.alpha,
        "largest_alpha": None if choice.fit.n_edges else largest_alpha(replace(task.problem, pattern=choice.pattern)),
        "strength": choice.strength,
        "shrinkage": plan.shrinkage,
        "criterion": plan.criterion_name,
        "gamma": plan.gamma,
        "adaptive": plan.adaptive,
        "refitted": choice.refitted,
        "tol": task.tol,
        "notes": choice.notes,
    }
