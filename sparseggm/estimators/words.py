"""Numbers in sentences, and advice in the syntax of the interface in use."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_ON_COMMAND_LINE = ContextVar("on_command_line", default=False)


def count(number: float, noun: str) -> str:
    plural = noun if noun.endswith("series") else noun + ("es" if noun.endswith("ch") else "s")
    return f"{number:,.0f} {noun if number == 1 else plural}"


def syntax(python: str, command: str) -> str:
    """Whichever of the two the user would type."""
    return command if _ON_COMMAND_LINE.get() else python


@contextmanager
def on_command_line() -> Iterator[None]:
    """Within this, summaries and reports advise options, and not Python."""
    token = _ON_COMMAND_LINE.set(True)
    try:
        yield
    finally:
        _ON_COMMAND_LINE.reset(token)
