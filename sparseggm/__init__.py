"""Sparse Gaussian graphical models, static and dynamic, with certified optima."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sparseggm.core.problem import NoOptimumError as NoOptimumError
    from sparseggm.core.solution import Solution as Solution
    from sparseggm.estimators.comparison import compare as compare
    from sparseggm.estimators.dynamic import DynamicGGM as DynamicGGM
    from sparseggm.estimators.joint import JointGGM as JointGGM
    from sparseggm.estimators.static import SparseGGM as SparseGGM
    from sparseggm.functions import solve as solve
    from sparseggm.functions import solve_path as solve_path
    from sparseggm.solvers.general import maxdet as maxdet

__version__ = "0.1.0"

# Names load at first use, so that importing the package and asking for help are instant.
_HOMES = {
    "DynamicGGM": "estimators.dynamic",
    "JointGGM": "estimators.joint",
    "NoOptimumError": "core.problem",
    "Solution": "core.solution",
    "SparseGGM": "estimators.static",
    "compare": "estimators.comparison",
    "maxdet": "solvers.general",
    "solve": "functions",
    "solve_path": "functions",
}
_MODULES = ("metrics", "penalties", "structures")
__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"sparseggm.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'sparseggm' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"sparseggm.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
