"""Declare an estimator's parameter once: its default, the values that it takes, and its documentation."""

import inspect
import textwrap
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeVar, dataclass_transform

import numpy as np

from sparseggm.estimators.encoding import Unsaved

Estimator = TypeVar("Estimator", bound=type)


class Kind(NamedTuple):
    """Some values: their type as the manual writes it, the same in words for an error, and their test."""

    notation: str
    words: str
    accepts: Callable[[Any], object]

    def __or__(self, other: "Kind") -> "Kind":
        notation, words = f"{self.notation} or {other.notation}", f"{self.words}, or {other.words}"
        return Kind(notation, words, lambda value: self.accepts(value) or other.accepts(value))


def one_of(*choices: str) -> Kind:
    listed = ", ".join(f'"{choice}"' for choice in choices)
    notation, words = (f"{{{listed}}}", f"one of {listed}") if len(choices) > 1 else (listed, listed)
    return Kind(notation, words, lambda value: isinstance(value, str) and value in choices)


def instance_of(kind: Any, words: str) -> Kind:
    return Kind(kind.__name__, words, lambda value: isinstance(value, kind))


def sequence_of(kind: Kind) -> Kind:
    def accepts(value: Any) -> bool:
        return (
            hasattr(value, "__len__")
            and not isinstance(value, str)
            and np.ndim(value) > 0
            and all(map(kind.accepts, value))
        )

    return Kind(f"sequence of {kind.notation}", "a sequence of them", accepts)


def _is_number(value: Any, kind: type = Real) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def whole_number(least: int) -> Kind:
    return Kind(
        "int", f"a whole number of at least {least}", lambda value: _is_number(value, Integral) and value >= least
    )


NONE = Kind("None", "None", lambda value: value is None)
BOOLEAN = Kind("bool", "True or False", lambda value: isinstance(value, Integral | np.bool_) and value in (0, 1))
NON_NEGATIVE = Kind("float", "a non-negative finite number", lambda value: _is_number(value) and 0 <= value < np.inf)
POSITIVE = Kind("float", "a positive finite number", lambda value: _is_number(value) and 0 < value < np.inf)
PROPORTION = Kind("float", "a number between 0 and 1", lambda value: _is_number(value) and 0 < value < 1)
FUNCTION = Kind("callable", "a function", callable)
COLUMN = Kind("str", "the name of a column", lambda value: isinstance(value, Hashable))


def parameter(default: Any, kind: Kind, description: str, kw_only: bool = True) -> Any:
    return field(default=default, kw_only=kw_only, metadata={"kind": kind, "description": description})


@dataclass_transform(eq_default=False)
def estimator(cls: Estimator) -> Estimator:
    """Give a class the `__init__` that scikit-learn reads, and write its parameters into its docstring."""
    dataclass(repr=False, eq=False)(cls)
    own = vars(cls).get("__annotations__", {})
    entries = []
    for each in sorted(fields(cls), key=lambda each: (bool(each.kw_only), each.name not in own)):  # type: ignore[arg-type]
        default = f'"{each.default}"' if isinstance(each.default, str) else each.default
        entries.append(f"{each.name} : {each.metadata['kind'].notation}, default={default}")
        entries += textwrap.wrap(each.metadata["description"], 110, initial_indent=4 * " ", subsequent_indent=4 * " ")
    if cls.__doc__:
        text = inspect.cleandoc(cls.__doc__).replace("{attributes}", getattr(cls, "_attributes", "").strip())
        cls.__doc__ = text.replace("{parameters}", "\n".join(entries))
    return cls


def check_parameters(model: Any) -> None:
    for each in fields(model):
        value, kind = getattr(model, each.name), each.metadata["kind"]
        if isinstance(value, Unsaved):
            value()
        if not kind.accepts(value):
            raise ValueError(f"{each.name} must be {kind.words}, not {value!r}.")
