"""The base of all structures, and their combination."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from sparseggm.core.pattern import Pattern
from sparseggm.linalg.band import Band
from sparseggm.structures.builder import PatternBuilder


class Structure:
    """A declaration about the precision matrix. `a & b` declares both, and the base class declares nothing.

    Methods
    -------
    compile

    Examples
    --------
    >>> from sparseggm.structures import KnownEdges, KnownZeros
    >>> KnownZeros([("a", "c")]) & KnownEdges([("a", "b")])
    KnownZeros(pairs=[('a', 'c')]) & KnownEdges(pairs=[('a', 'b')])
    """

    @property
    def parts(self) -> tuple["Structure", ...]:
        return (self,)

    @property
    def band(self) -> Band | None:
        """The variables, times and order that this structure fixes, if it does."""
        return None

    def declare(self, builder: PatternBuilder) -> None:
        """Write this structure into a pattern that is being built."""

    def __and__(self, other: "Structure") -> "Structure":
        if not isinstance(other, Structure):
            return NotImplemented
        return self if type(other) is Structure else Combined(self.parts + other.parts)

    def compile(self, size: int, names: Sequence[Hashable] | None = None, stationary: bool = False) -> Pattern:
        """Resolve the names and find any contradictions, as every fit does first.

        Parameters
        ----------
        size : int
            The side of the precision matrix.
        names : sequence or None, default=None
            Of the variables, or of all the rows of the matrix.
        stationary : bool, default=False
            Give the one strip of blocks that all times share. What is said of one time then holds for all.

        Returns
        -------
        Pattern
            Which cells are zero, tied or penalised. Its `n_parameters` counts the distinct ones that may be non-zero.

        Raises
        ------
        ValueError
            For an unknown variable, a wrong size or a contradiction.
        """
        band = self.band or Band(size)
        if band.size != size:
            raise ValueError(
                f"The structure has {band.n_variables} variables at {band.n_times} times, "
                f"{band.size} in all, but the data have {size}."
            )
        builder = PatternBuilder(band, names, stationary)
        for part in self.parts:
            part.declare(builder)
        return builder.finish()


@dataclass(frozen=True)
class Combined(Structure):
    """Several structures that all hold."""

    members: tuple[Structure, ...]

    @property
    def parts(self) -> tuple[Structure, ...]:
        return self.members

    @property
    def band(self) -> Band | None:
        bands = [part.band for part in self.members if part.band is not None]
        if len({(band.n_variables, band.n_times) for band in bands}) > 1:
            shapes = " and ".join(f"{band.n_variables} × {band.n_times}" for band in bands)
            raise ValueError(f"The Dynamic structures disagree on the variables and times: {shapes}.")
        return min(bands, key=lambda band: band.order, default=None)

    def __repr__(self) -> str:
        return " & ".join(map(repr, self.members))
