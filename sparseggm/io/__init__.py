"""Files in and out."""

from sparseggm.io.export import to_csv, write_csv, write_graphml
from sparseggm.io.pairs import read_pairs, read_ties
from sparseggm.io.table import read_table

__all__ = ["read_pairs", "read_table", "read_ties", "to_csv", "write_csv", "write_graphml"]
