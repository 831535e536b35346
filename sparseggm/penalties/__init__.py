"""Second penalties, which join the L1 penalty as the `penalty` argument."""

from sparseggm.core.penalty import Penalty
from sparseggm.penalties.low_rank import LowRank
from sparseggm.penalties.norms import Fused, Group

__all__ = ["Fused", "Group", "LowRank", "Penalty"]
