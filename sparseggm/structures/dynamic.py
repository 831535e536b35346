"""Markov chains over time, with parameters that may be shared between times and between variables."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from sparseggm.core.pattern import untied_representatives
from sparseggm.linalg.band import Array, Band
from sparseggm.structures.base import Structure
from sparseggm.structures.builder import PatternBuilder

EFFECTS = ("zero", "constant", "stationary", "by_time", "free")
LIKELIHOODS = ("auto", "conditional", "joint")


@dataclass(frozen=True)
class Lag:
    """The blocks of the precision matrix between each time t and t + h.

    Parameters
    ----------
    diagonal, network : {"zero", "constant", "stationary", "by_time", "free"}, default="stationary"
        The effect for a variable with itself, and for every other pair. "zero": no edge. "constant": one value for
        all. "stationary": one for each variable or pair. "by_time": one for each time. "free": one for each cell.
    penalize_diagonal, penalize_network : bool, default=True
        False exempts that part from the penalty. The diagonal of lag 0 is never penalised.

    References
    ----------
    Wit and Abbruzzo (2015). Factorial graphical models for dynamic networks. Network Science 3, 37-57.

    Examples
    --------
    Variables that depend on their own past alone, each in its own way:

    >>> Dynamic(3, 10, [Lag(), Lag("stationary", "zero")]).compile(30).n_parameters
    9
    """

    diagonal: str = "stationary"
    network: str = "stationary"
    penalize_diagonal: bool = True
    penalize_network: bool = True

    @classmethod
    def parse(cls, text: str) -> "Lag":
        """Read a lag as the command line writes it.

        Parameters
        ----------
        text : str
            "DIAGONAL,NETWORK", or one effect for both.

        Returns
        -------
        Lag

        Examples
        --------
        >>> Lag.parse("constant,zero") == Lag("constant", "zero")
        True
        """
        diagonal, _, network = str(text).lower().replace(" ", "").partition(",")
        return cls(diagonal, network or diagonal)

    def __post_init__(self) -> None:
        for effect in (self.diagonal, self.network):
            if effect not in EFFECTS:
                raise ValueError(f"Unknown effect {effect!r}. Choose from {', '.join(EFFECTS)}.")


@dataclass(frozen=True, init=False)
class Dynamic(Structure):
    """A Markov chain in which variable i at time t has index `t * n_variables + i`.

    Parameters
    ----------
    n_variables, n_times : int
        The precision matrix has their product as its side.
    lags : sequence of Lag or None, default=None
        `lags[h]` describes lag h, and later lags are zero. None makes lags 0 to `order` stationary.
    order : int, default=1
        The last lag, below `n_times`. It is ignored if `lags` is given.

    Attributes
    ----------
    is_stationary : bool
        Whether every effect is the same at all times.

    References
    ----------
    Wit and Abbruzzo (2015). Factorial graphical models for dynamic networks. Network Science 3, 37-57.

    Examples
    --------
    >>> chain = Dynamic(5, 2, lags=[Lag("constant", "constant"), Lag("constant", "zero")])
    >>> chain.compile(10).n_parameters
    3
    """

    n_variables: int
    n_times: int
    lags: tuple[Lag, ...]

    def __init__(self, n_variables: int, n_times: int, lags: Sequence[Lag] | None = None, order: int = 1) -> None:
        for name, value, least in [("n_variables", n_variables, 1), ("n_times", n_times, 1), ("order", order, 0)]:
            if not isinstance(value, Integral) or value < least:
                raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
        order = order if lags is None else len(lags) - 1
        if order >= n_times:
            raise ValueError(f"Order {order} is too high for {n_times} times: it needs at least {order + 1}.")
        lags = (order + 1) * (Lag(),) if lags is None else tuple(lags)
        if not lags or not all(isinstance(lag, Lag) for lag in lags):
            raise ValueError("lags must be a list of Lag objects that starts with lag 0.")
        if lags[0].diagonal == "zero":
            raise ValueError("The diagonal of lag 0 cannot be zero: it holds the variables' own precisions.")
        self.__dict__.update(n_variables=int(n_variables), n_times=int(n_times), lags=lags)

    @property
    def band(self) -> Band:
        return Band(self.n_variables, self.n_times, len(self.lags) - 1)

    @property
    def is_stationary(self) -> bool:
        """Whether every effect is the same at all times."""
        return not {"free", "by_time"} & {effect for lag in self.lags for effect in (lag.diagonal, lag.network)}

    def declare(self, builder: PatternBuilder) -> None:
        band, weights = builder.band, builder.weights
        own = np.eye(self.n_variables, dtype=bool)
        representatives, tied = untied_representatives(band), False
        for h, lag in enumerate(self.lags[: band.order + 1]):
            parts = [(own, lag.diagonal, lag.penalize_diagonal), (~own, lag.network, lag.penalize_network)]
            for part, effect, penalized in parts:
                block_weights = band.blocks(weights, h)
                if effect == "zero":
                    block_weights[:, part] = np.inf
                elif not penalized:
                    block_weights[part & np.isfinite(block_weights)] = 0.0
                tied |= _share(band.blocks(representatives, h), part, effect)
        if tied:
            builder.tie_all(representatives)


def uses_conditional(likelihood: str, is_stationary: bool) -> bool:
    """What a `likelihood` argument comes to."""
    if likelihood not in LIKELIHOODS:
        raise ValueError(f"Unknown likelihood {likelihood!r}. Choose from {', '.join(LIKELIHOODS)}.")
    if likelihood == "conditional" and not is_stationary:
        raise ValueError("The conditional likelihood needs effects that are the same at all times.")
    return is_stationary and likelihood != "joint"


def _share(representatives: Array, part: Array, effect: str) -> bool:
    """Give the cells of `part` the representatives that the effect calls for, and say whether that tied any."""
    if effect in ("zero", "free") or not part.any():
        return False
    shared = representatives[:1] if effect in ("constant", "stationary") else representatives
    if effect != "stationary":
        shared = shared[:, part][:, :1, None]
    np.copyto(representatives, shared.copy(), where=part)
    return effect != "stationary" or len(representatives) > 1
