"""The command line. Its modules import the library only once a command runs, so that help is instant."""

import os
import sys
import warnings
from typing import Any

import click

from sparseggm import __version__
from sparseggm.cli.evidence import difference, stability
from sparseggm.cli.fit import compare, demo, fit
from sparseggm.cli.simulate import simulate, study


class _Commands(click.Group):
    """Turns bad input into one line on standard error, and warnings likewise."""

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
            try:
                return super().invoke(ctx)
            except BrokenPipeError:  # The reader, such as head, has seen enough.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                return None
            except (ValueError, OSError, MemoryError) as error:
                raise click.ClickException(" ".join(_reason(error).splitlines())) from None


def _reason(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return f"There is not enough memory. {error}" if isinstance(error, MemoryError) else str(error)


@click.group(
    cls=_Commands,
    commands=[fit, compare, stability, difference, demo, simulate, study],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="sparseggm")
def main() -> None:
    """Find which variables depend directly on which, now and across time."""
