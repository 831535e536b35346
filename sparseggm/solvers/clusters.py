"""Independent clusters of variables are separate chains, whose objectives and gaps add up."""

from dataclasses import replace

import numpy as np

from sparseggm.core.conditional import ConditionalLikelihood
from sparseggm.core.likelihood import Evaluation
from sparseggm.core.pattern import Pattern
from sparseggm.core.problem import Problem
from sparseggm.core.solution import Solution
from sparseggm.linalg.band import Array, Toeplitz
from sparseggm.solvers import dual_newton


def accepts(problem: Problem) -> bool:
    return dual_newton.accepts(problem) and getattr(problem.likelihood, "clusters", None) is not None


def solve(problem: Problem, start: Solution | None, tol: float) -> Solution | None:
    likelihood, pattern, band = problem.likelihood, problem.pattern, problem.band
    assert isinstance(likelihood, ConditionalLikelihood)
    assert likelihood.clusters is not None
    strips, dual, pieces = np.zeros(band.shape), np.zeros(band.shape), []
    known = None if start is None else start.strips()
    for label in np.unique(likelihood.clusters):
        own = np.flatnonzero(likelihood.clusters == label)
        window = (own + np.arange(0, band.width, band.n_variables)[:, None]).ravel()
        cells, small = np.ix_(np.arange(1), own, window), Toeplitz(len(own), 1, band.order)
        part = replace(
            problem,
            likelihood=ConditionalLikelihood(small, likelihood.moments[np.ix_(window, window)], likelihood.n_windows),
            pattern=Pattern(small, pattern.cell_weights[cells]),
        )
        begun = None
        if start is not None and start.dual is not None and known is not None:
            begun = _unevaluated(part, known[cells], start.dual[cells])
        piece = dual_newton.solve(part, begun, tol * len(own) / band.n_variables)
        if piece is None:
            return None
        strips[cells], dual[cells] = piece.strips(), piece.dual
        pieces.append(piece)
    matrix = problem.matrix(strips.ravel()[pattern.representatives])
    evaluation, bound = Evaluation(sum(piece.loss for piece in pieces), dual), sum(p.objective - p.gap for p in pieces)
    return replace(problem.solution(matrix, evaluation, bound), n_iter=max(piece.n_iter for piece in pieces))


def _unevaluated(problem: Problem, strips: Array, dual: Array) -> Solution:
    matrix = problem.matrix(strips.ravel()[problem.pattern.representatives])
    return problem.solution(matrix, Evaluation(np.inf, dual), -np.inf)
