"""The files of the Gene Expression Omnibus: series matrices, and SOFT files of a data set or a family of samples.

Each is tab-separated tables between marker lines, with the samples described in lines that start with "!".
"""

import csv
import io
import re
from collections import defaultdict

import pandas as pd

OPENING = re.compile(rb"(\xef\xbb\xbf)?\s*\"?(\^(DATABASE|DATASET|SERIES|SAMPLE|PLATFORM)\b|!Series_)", re.IGNORECASE)
_TABLE = re.compile(r"^!(series_matrix|dataset|sample)_table_begin[^\n]*\n", re.IGNORECASE | re.MULTILINE)
_ATTRIBUTE = re.compile(r"^(\^\w+|!subset_\w+|!sample_\w+)(?: *= *|\t)(.*?)\r?$", re.IGNORECASE | re.MULTILINE)


def read_geo(text: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The values, indexed by probe; and the sample sheet, as text."""
    samples: dict[str, dict[str, str]] = defaultdict(dict)
    tables, start = [], 0
    while marker := _TABLE.search(text, start):
        kind = marker[1].lower()
        end = re.compile(rf"^!{kind}_table_end", re.IGNORECASE | re.MULTILINE).search(text, marker.end())
        if end is None:
            raise ValueError("The GEO file is cut off: its table has no end.")
        name = _describe(text[start : marker.start()], samples, kind == "series_matrix")
        table = _table(text[marker.end() : end.start()], kind)
        tables.append(table.rename(columns={"VALUE": name}))
        start = end.end()
    if all(table.empty for table in tables):
        raise ValueError("The GEO file has no table of values. For sequencing, use the series' supplementary counts.")
    if len({sample.get("platform_id") for sample in samples.values()}) > 1:
        raise ValueError("The GEO file's samples come from several platforms. Use the series matrix of one.")
    values = tables[0] if len(tables) == 1 else pd.concat(tables, axis=1)
    sheet = pd.DataFrame([{"sample": name} | samples[name] for name in values.columns], dtype=object)
    return values, sheet


def _table(text: str, kind: str) -> pd.DataFrame:
    wanted = re.compile("ID_REF|VALUE" if kind == "sample" else r"ID_REF|GSM\d+")
    if not re.match(r'([^\n]*\t)?"?ID_REF', text):
        raise ValueError("A table of the GEO file has no column ID_REF.")
    return pd.read_csv(
        io.StringIO(text),
        sep="\t",
        usecols=lambda name: wanted.fullmatch(name) is not None,
        converters={"ID_REF": str},
        quoting=csv.QUOTE_MINIMAL if kind == "series_matrix" else csv.QUOTE_NONE,
        low_memory=False,
    ).set_index("ID_REF")


def _describe(text: str, samples: dict[str, dict[str, str]], is_matrix: bool) -> str:
    """Add what these lines say of each sample, and return the last entity that they open."""
    lines = [(key.lower(), value) for key, value in _ATTRIBUTE.findall(text)]
    names = next(csv.reader([dict(lines).get("!sample_geo_accession", "")], delimiter="\t"), [])
    entity, subset = "", dict[str, str]()
    for key, value in lines:
        if key.startswith("^"):
            entity, names, subset = value.strip(), [value.strip()], {}
        elif key.startswith("!subset_"):
            subset[key.removeprefix("!subset_")] = value.strip()
            if {"type", "description", "sample_id"} <= subset.keys():
                for name in subset["sample_id"].split(","):
                    samples[name.strip()][subset["type"]] = subset["description"]
        else:
            cells = next(csv.reader([value], delimiter="\t"), []) if is_matrix else [value]
            for name, cell in zip(names, cells, strict=False):
                tag, colon, content = cell.partition(":")
                if key.startswith("!sample_characteristics") and colon:
                    samples[name].setdefault(tag.strip(), content.strip())
                elif key in ("!sample_title", "!sample_source_name_ch1", "!sample_platform_id"):
                    samples[name][key.removeprefix("!sample_")] = cell.strip()
    return entity
