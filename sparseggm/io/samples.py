"""Turn a table with variables in rows, and join its sample sheet."""

import re
from collections.abc import Hashable, Iterable, Sequence
from pathlib import PurePath

import pandas as pd

from sparseggm.data.tables import no_column
from sparseggm.io.cells import is_number

FEATURE_COUNTS = ["Geneid", "Chr", "Start", "End", "Strand", "Length"]
# Numbers that describe a gene or a protein, and are no sample.
_ANNOTATION = re.compile(
    r"((gene|transcript|exon|feature|seq(uence)?|chrom|tx|effective)[ _.]?)?"
    r"(chr|chrom|chromosome|seqnames?|start|end|stop|strand|length|len|width|pos|position|gc|gc[ _.]content)"
    r"([ _.]?(name|position|\(?bp\)?))?|(entrez|ncbi|gene|tax)([ _.]?gene)?[ _.]?id|entrez(gene)?|mw|m/z|basemean",
    re.IGNORECASE,
)


def find_column(columns: Iterable[Hashable], name: Hashable) -> Hashable:
    """The column that `name` means, whatever its letter case."""
    columns, wanted = list(columns), str(name).strip().casefold()
    matches = [name] if name in columns else [each for each in columns if str(each).casefold() == wanted]
    if len(matches) > 1:
        raise ValueError(f"{name!r} could be any of the columns {matches}.")
    if not matches:
        raise no_column(name, columns)
    return matches[0]


def transposed(table: pd.DataFrame, sheet: pd.DataFrame | None, notes: list[str]) -> pd.DataFrame:
    """Samples in rows, from a table whose first column names the variables. The `sheet` is indexed by sample."""
    if isinstance(table.columns[0], tuple) and [dtype.kind for dtype in table.dtypes[:2]] in (["i", "O"], ["f", "O"]):
        table = table.iloc[:, 1:]  # row numbers
    names, values = table.iloc[:, 0], table.iloc[:, 1:]
    if (faulty := names.isna() | names.duplicated()).any():
        raise ValueError(
            f"The variable on line {faulty.idxmax()} has no name, or that of an earlier one: {names[faulty].iloc[0]!r}."
        )
    listed = () if sheet is None else sheet.index
    if annotations := [name for name in values if name not in listed and _is_annotation(values[name])]:
        notes.append(f"Columns that describe the variables were left out: {', '.join(map(str, annotations))}.")
    result = values.drop(columns=annotations).set_axis(names.astype(str).tolist()).T.infer_objects()
    if sheet is not None:
        for absent, place in [
            (result.index.difference(sheet.index), "sample sheet"),
            (sheet.index.difference(result.index), "table"),
        ]:
            if len(absent):
                raise ValueError(f"The sample {absent[0]!r} is not in the {place}.")
    return result


def _is_annotation(column: pd.Series) -> bool:
    if _ANNOTATION.fullmatch(str(column.name)):
        return True
    return column.dtype.kind not in "biuf" and not column.dropna().astype(str).map(is_number).mean() > 0.5


def by_sample(sheet: pd.DataFrame, samples: pd.Index, wanted: Sequence[Hashable] | None) -> pd.DataFrame:
    """The `wanted` columns or all, indexed by whichever column names the `samples` best."""
    # A sheet may have 7 for the header's 007, and s1 for the path bam/s1.bam.
    aliases: dict[object, Hashable] = {float(name): name for name in samples if str(name).isdigit()}
    aliases |= {PurePath(name).stem: name for name in map(str, samples) if name.endswith((".bam", ".sam"))}

    def spelled(key: Hashable) -> pd.Index:
        return pd.Index([str(cell) if str(cell) in samples else aliases.get(cell, str(cell)) for cell in sheet[key]])

    key = max(sheet.columns, key=lambda name: samples.isin(spelled(name)).sum())
    identifiers = spelled(key)
    if not samples.isin(identifiers).any():
        raise ValueError(f"No column of the sample sheet names the table's samples, such as {samples[-1]!r}.")
    if identifiers.has_duplicates:
        raise ValueError(f"The sample sheet lists {identifiers[identifiers.duplicated()][0]!r} twice.")
    if wanted is None:
        wanted = [name for name in sheet if name != key and not isinstance(name, tuple)]
    return sheet[list(dict.fromkeys(find_column(sheet.columns, name) for name in wanted))].set_axis(identifiers)
