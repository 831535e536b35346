"""Typed files, the files of other programs, and values that are no measurements."""

import decimal
import gzip
import io
import sys

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from click.testing import CliRunner

import sparseggm as sg
from sparseggm.cli import main
from sparseggm.io import read_pairs, source

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame((RNG.standard_normal((30, 3)) @ np.triu(np.ones((3, 3))) + 10).round(3), columns=list("abc"))
GAPPED = TABLE.assign(b=TABLE["b"].mask(TABLE.index.isin([3, 8])))


def read(content, **options):
    return sg.read_table(io.BytesIO(content.encode() if isinstance(content, str) else content), **options)


def workbook(table, index=False):
    table.to_excel(buffer := io.BytesIO(), index=index)
    return buffer.getvalue()


WRITERS = {"csv": lambda table: table.to_csv(index=False), "parquet": pd.DataFrame.to_parquet, "xlsx": workbook}


def assert_holds(table, wanted):
    pd.testing.assert_frame_equal(
        table.reset_index(drop=True), wanted.reset_index(drop=True), check_dtype=False, check_column_type=False
    )
    assert all(isinstance(table[name].dtype, np.dtype) for name in wanted.select_dtypes("number"))


def run(content, flags="", status=0):
    result = CliRunner().invoke(main, f"fit - --alpha 0.1 {flags}", input=content, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result.stderr if status else result.stdout


def assert_reads_as(content, wanted, flags="", **options):
    assert_holds(read(content, **options), wanted)
    assert run(content, flags) == run(wanted.to_csv(index=False))


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("missing", ["-999", -999, ["-999.0", "refused"]], ids=str)
def test_a_code_is_missing_in_every_format(kind, missing):
    assert_reads_as(WRITERS[kind](GAPPED.fillna(-999)), GAPPED, "--missing -999", missing=missing)


def test_a_code_beside_other_spellings():
    text = GAPPED.to_csv(index=False, na_rep="-999.00").replace("-999.00", ".", 1)
    assert_reads_as(text, GAPPED, "--missing -999", missing="-999")
    assert_holds(read(GAPPED.fillna(-99.9).to_csv(index=False, sep=";", decimal=","), missing="-99,9"), GAPPED)
    assert_holds(
        read(
            GAPPED.astype(str).assign(b=GAPPED["b"].map(str).replace("nan", "refused")).to_parquet(), missing="Refused"
        ),
        GAPPED,
    )
    assert read(GAPPED.fillna(-99.9).astype("float32").to_parquet(), missing=-99.9)["b"].count() == 28
    assert read("id,x\n9,1\n8,9\n7,2\n", labels="id", missing=9).count().tolist() == [3, 2]


@pytest.mark.parametrize("missing", ["NA", "-99"])
def test_one_code_does_not_excuse_another(missing):
    text = GAPPED.fillna(-999).to_csv(index=False)
    assert "'b' has the value -999" in run(text, f"--missing {missing}", status=1)
    assert read(text, missing=missing, not_missing=-999)["b"].min() == -999
    assert run(text, "--not-missing -999") != run(text, "--missing -999")


@pytest.mark.parametrize("dtype", ["Int64", "UInt8", "Float64", "int64[pyarrow]"])
def test_nullable_numbers(dtype):
    assert_reads_as(GAPPED.round().astype(dtype).to_parquet(), GAPPED.round())


def test_decimals_and_nullable_truth_values():
    table = pd.DataFrame({"a": [decimal.Decimal("1.5"), None], "b": pd.array([None, True], "boolean")})
    assert_holds(read(table.to_parquet(), decimal=","), pd.DataFrame({"a": [1.5, np.nan], "b": [np.nan, 1.0]}))


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        (["mean", "std"], ["Mean", "SD"], "Line 32 is named 'Mean'"),
        (["mean", "std", "min", "max"], ["Mittel", "s", "Min", "Max"], "Line 32 holds the means"),
        (["std"], ["SD"], "Line 32 holds the standard deviations"),
        (["sum"], [None], "Line 32 holds the totals"),
        (["sum"], None, "Line 32 holds the totals"),
        (["mean", "std"], None, "Line 32 holds the means"),
    ],
)
def test_summary_rows(kind, rows, labels, message):
    table = pd.concat([GAPPED, GAPPED.agg(rows).round(2)])
    if labels:
        table.insert(0, "name", [*map("s{}".format, GAPPED.index), *labels])
    assert message in run(WRITERS[kind](table), "--drop name" * bool(labels), status=1)


def test_samples_that_only_resemble_summaries():
    assert len(read(TABLE.assign(state=28 * ["NY"] + ["Max", "SD"]).iloc[:, ::-1].to_csv(index=False))) == 30
    assert len(read(TABLE.assign(health=15 * ["good", "average"]).iloc[:, ::-1].to_csv(index=False))) == 30
    for seed in range(100):
        rng = np.random.default_rng(seed)
        shape = rng.integers(5, 40), rng.integers(2, 6)
        for values in (rng.poisson(0.3, shape) + np.eye(*shape), rng.integers(1, 6, shape), rng.lognormal(0, 3, shape)):
            assert len(read(pd.DataFrame(values).to_csv(index=False))) == shape[0]


def test_a_column_of_totals_beside_samples():
    with pytest.raises(ValueError, match="Sample all holds the totals"):
        read(TABLE.T.assign(all=TABLE.sum()).to_csv(), transpose=True)


@pytest.mark.parametrize(
    "names",
    [["P1;Q1", "P2;Q2", "P3;Q3"], ["sp|P1|X", "sp|P2|Y", "sp|P3|Z"], ["TP53|1", "MYC|2", "A|3"]],
    ids=lambda names: names[0],
)
@pytest.mark.parametrize("write", [workbook, pd.DataFrame.to_csv], ids=["xlsx", "csv"])
def test_names_that_hold_a_delimiter(names, write):
    table = TABLE.set_axis(names, axis=1)
    assert_reads_as(write(table, index=False), table)
    assert_reads_as(write(table.T.rename_axis("id|name"), index=True), table, "--transpose", transpose=True)
    pairs = write(pd.DataFrame([names[:2], names[1:]], columns=["source", "target"]), index=False)
    assert read_pairs(io.BytesIO(pairs) if write is workbook else io.StringIO(pairs), names) == [
        tuple(names[:2]),
        tuple(names[1:]),
    ]


def test_a_workbooks_numbers_have_no_decimal_mark():
    table = pd.DataFrame({"a": [1.234, 2.345, 3.456], "b": [1.234, "2,5", "n/a"]})
    assert_holds(read(workbook(table), decimal=","), table.assign(b=[1.234, 2.5, np.nan]))


@pytest.mark.parametrize("write", [workbook, pd.DataFrame.to_csv], ids=["xlsx", "csv"])
def test_annotations_are_no_samples(write):
    about = {
        "Description": ["kinase", None, "guard"],
        "Chromosome": ["1", "2", "X"],
        "Start": [5, 90, 7],
        "Length": [9, 8, 70],
    }
    genes = pd.DataFrame(about, list("abc")).join(TABLE.T.rename(columns="s{}".format))
    assert_reads_as(write(genes, index=True), TABLE, "--transpose", transpose=True)
    sheet = io.StringIO("sample,age\n" + "".join(f"s{k},{k if k else 'NA'}\n" for k in TABLE.index))
    table = read(write(genes, index=True), samples=sheet, covariates=["age"])
    assert_holds(table, pd.concat([pd.Series([np.nan, *range(1, 30)], name="age"), TABLE], axis=1))
    assert "Description, Chromosome, Start, Length" in table.attrs["notes"][0]


def test_feature_counts():
    counts = (10 * TABLE).round()
    places = {"Chr": "chr1;chr1", "Start": "11869;12613", "End": "12227;12721", "Strand": "+;+", "Length": [9, 80, 7]}
    genes = pd.DataFrame(places, list("abc")).join(counts.T.astype(int).rename(columns="bam/s{}.bam".format))
    text = '# Program:featureCounts v2.0.6; Command:"featureCounts" "-a" "genes.gtf" \n'
    text += genes.rename_axis("Geneid").to_csv(sep="\t")
    assert_reads_as(text, counts)
    sheet = io.StringIO("sample,time\n" + "".join(f"s{k},{k}\n" for k in TABLE.index[::-1]))
    assert read(text, samples=sheet, labels=["time"])["time"].tolist() == list(range(30))


SAMPLES = [f"GSM{100 + k}" for k in TABLE.index]
MINUTES = [f"{10 * k} min" for k in TABLE.index]


def series_matrix():
    def line(key, cells):
        return "\t".join([key, *(f'"{cell}"' for cell in cells)]) + "\n"

    # A sample that lacks a characteristic has its later ones moved up.
    first = ["time: 0 min", *(29 * ["strain: 168"])]
    return (
        '!Series_title\t"Growth, in 5"" flasks"\n\n'
        + line("!Sample_title", [f"flask {k}" for k in TABLE.index])
        + line("!Sample_geo_accession", SAMPLES)
        + line("!Sample_characteristics_ch1", first)
        + line("!Sample_characteristics_ch1", ["", *(f"time: {time}" for time in MINUTES[1:])])
        + "!series_matrix_table_begin\n"
        + GAPPED.set_axis(SAMPLES).T.rename_axis("ID_REF").to_csv(sep="\t", quoting=2)
        + "!series_matrix_table_end\n"
    )


def data_set():
    subsets = "".join(
        f"^SUBSET = GDS1_{k}\n!subset_description = {time}\n!subset_sample_id = {sample}\n!subset_type = time\n"
        for k, (sample, time) in enumerate(zip(SAMPLES, MINUTES, strict=True))
    )
    values = GAPPED.assign(unseen=np.nan).set_axis(SAMPLES).T.rename_axis("ID_REF")
    values.insert(0, "IDENTIFIER", "gene")
    table = values.assign(GI=[7, 8, 9, 10]).to_csv(sep="\t", na_rep="null")
    return f"^DATABASE = Geo\n{subsets}^DATASET = GDS1\n#ID_REF = id\n!dataset_table_begin\n{table}!dataset_table_end\n"


def family():
    return "^DATABASE = Geo\n^PLATFORM = GPL1\n!platform_table_begin\nID\tORF\na\tx\n!platform_table_end\n" + "".join(
        f"^SAMPLE = {sample}\n!Sample_characteristics_ch1 = time: {time}\n!sample_table_begin\n"
        + row.rename("VALUE").rename_axis("ID_REF").to_frame().assign(CALL="P").to_csv(sep="\t")
        + "!sample_table_end\n"
        for sample, time, (_, row) in zip(SAMPLES, MINUTES, GAPPED.iterrows(), strict=True)
    )


@pytest.mark.parametrize("write", [series_matrix, data_set, family])
def test_geo(write, tmp_path, monkeypatch):
    text, timed = write(), GAPPED.assign(time=MINUTES)[["time", *"abc"]]
    assert_reads_as(gzip.compress(text.encode()), GAPPED)
    assert_holds(read(text.replace("\n", "\r\n").encode("utf-8-sig"), labels=["Time"]), timed)
    assert run(text, "--time time") == run(timed.to_csv(index=False), "--time time")
    monkeypatch.setattr(source, "LARGE_BYTES", 1000)
    (tmp_path / "geo").write_text(text)
    assert_holds(sg.read_table(tmp_path / "geo"), GAPPED)
    assert "cut off" in run(text[:-40], status=1)
    assert "Did you mean 'time'" in run(text, "--time times", status=1)


def test_a_series_of_sequencing_runs_has_no_values():
    text = series_matrix()
    assert "no table of values" in run(text[: text.index('"a"')] + "!series_matrix_table_end\n", status=1)


def test_spss(tmp_path, monkeypatch):
    coded = GAPPED.assign(b=GAPPED["b"].fillna({3: 99, 8: -7}))
    declared = {"b": [99, {"lo": -9, "hi": -1}]}
    labelled = {"b": {99: "refused"}, "a": {float(TABLE["a"][0]): "often"}}
    pyreadstat.write_sav(coded, tmp_path / "t.sav", missing_ranges=declared, variable_value_labels=labelled)
    content = (tmp_path / "t.sav").read_bytes()
    assert_reads_as(content, GAPPED)
    assert "SPSS file is damaged" in run(content[:-100], status=1)
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    assert "sparseggm[spss]" in run(content, status=1)


@pytest.mark.parametrize("version", [12, 15])
def test_stata(version, tmp_path):
    coded = GAPPED.assign(b=GAPPED["b"].astype(object).mask(GAPPED.index == 3, "a"))
    pyreadstat.write_dta(
        coded,
        tmp_path / "t.dta",
        version=version,
        missing_user_values={"b": ["a"]},
        variable_value_labels={"b": {"a": "refused"}},
    )
    content = (tmp_path / "t.dta").read_bytes()
    assert_reads_as(content, GAPPED)
    for end in (20, 200, len(content) // 2):
        assert "Stata file is damaged" in run(content[:end], status=1)


@pytest.mark.parametrize("rows", ["103.CA{}".format, int], ids=["names", "numbers"])
@pytest.mark.parametrize("write", [workbook, pd.DataFrame.to_csv], ids=["xlsx", "csv"])
def test_numbers_for_names_after_an_empty_corner(rows, write):
    table = TABLE.set_axis(["1124701", "697997", "203969"], axis=1)
    assert_holds(read(write(table.rename(index=rows), index=True)), table)
    with pytest.raises(ValueError, match="whether the file has a header"):
        read(",2,7\n3,4,5\n8,1,1\n2,2,2\n")


def test_one_name_typed_in_two_ways():
    assert read("id,x\nRené,1\nRene\u0301,2\n", labels="id")["id"].nunique() == 1
    for other in ("Ann.", "Ａｎｎ"):
        with pytest.raises(ValueError, match=f"differ only .*{other}"):
            read(f"id,x\nAnn,1\n{other},2\n", labels="id")


def test_a_column_of_lists_can_be_dropped():
    content = TABLE.assign(tags=30 * [["x", "y"]]).to_parquet()
    assert run(content, "--drop tags") == run(TABLE.to_csv(index=False))
