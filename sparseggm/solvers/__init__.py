"""The solvers. Each says which problems it takes, and improves a start until the problem certifies it."""

from sparseggm.solvers.budget import solve_within_budget
from sparseggm.solvers.table import SOLVERS, alpha_max, solve_problem, warn_if_uncertified

__all__ = ["SOLVERS", "alpha_max", "solve_problem", "solve_within_budget", "warn_if_uncertified"]
