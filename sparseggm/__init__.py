"""Sparse Gaussian graphical models, static and dynamic, with certified optima."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sparseggm.core.problem import NoOptimumError as NoOptimumError
    from sparseggm.core.solution import Solution as Solution
    from sparseggm.estimators.comparison import compare as compare
    from sparseggm.estimators.dynamic import DynamicGGM as DynamicGGM
    from sparseggm.estimators.joint import JointGGM as JointGGM
    from sparseggm.estimators.loading import load as load
    from sparseggm.estimators.static import SparseGGM as SparseGGM
    from sparseggm.estimators.var import GraphicalVAR as GraphicalVAR
    from sparseggm.evidence.difference import difference_test as difference_test
    from sparseggm.evidence.edges import edge_tests as edge_tests
    from sparseggm.evidence.stability import stability as stability
    from sparseggm.functions import solve as solve
    from sparseggm.functions import solve_path as solve_path
    from sparseggm.io import read_table as read_table
    from sparseggm.io import write_graphml as write_graphml
    from sparseggm.report import write_report as write_report
    from sparseggm.selection.tuning import Criterion as Criterion
    from sparseggm.solvers.general import maxdet as maxdet
    from sparseggm.studies import study as study
    from sparseggm.studies import summarize_study as summarize_study

__version__ = "0.2.0"

# Names load at first use, so that importing the package and asking for help are instant.
_HOMES = {
    "Criterion": "selection.tuning",
    "DynamicGGM": "estimators.dynamic",
    "GraphicalVAR": "estimators.var",
    "JointGGM": "estimators.joint",
    "NoOptimumError": "core.problem",
    "Solution": "core.solution",
    "SparseGGM": "estimators.static",
    "compare": "estimators.comparison",
    "difference_test": "evidence.difference",
    "edge_tests": "evidence.edges",
    "stability": "evidence.stability",
    "load": "estimators.loading",
    "read_table": "io",
    "write_graphml": "io",
    "write_report": "report",
    "maxdet": "solvers.general",
    "study": "studies",
    "summarize_study": "studies",
    "solve": "functions",
    "solve_path": "functions",
}
_MODULES = ("datasets", "io", "metrics", "penalties", "plot", "simulate", "structures")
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
