"""What is known about the precision matrix before the data are seen. Structures combine with `&`.

A *pair* `(a, b)` gives two variables by name, or a cell of the matrix by its row and column. In a dynamic
model two names mean that pair within every time, `(a, b, lag)` means a at every time with b that many
steps later, and `((a, t), (b, u))` is one cell, with times counted from 0.

>>> structure = KnownZeros([("rain", "price")]) & KnownEdges([("rain", "yield")])
>>> structure.compile(3, names=["rain", "yield", "price"]).weights[0]
array([[ 0.,  0., inf],
       [ 0.,  0.,  1.],
       [inf,  1.,  0.]])
"""

from sparseggm.structures.base import Structure
from sparseggm.structures.cells import KnownEdges, KnownZeros, Tied
from sparseggm.structures.dynamic import EFFECTS, Dynamic, Lag
from sparseggm.structures.matrices import Labels, Support, Weights

__all__ = ["EFFECTS", "Dynamic", "KnownEdges", "KnownZeros", "Labels", "Lag", "Structure", "Support", "Tied", "Weights"]
