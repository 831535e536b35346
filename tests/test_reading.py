import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import pytest

import sparseggm as sg
from sparseggm.io import read_pairs, read_ties, source

TABLE = pd.DataFrame({"Größe": [1.5, -0.25, 1234.5, 4.0], "µg €": [2.0, np.nan, 0.125, 7.0], "n": [3, 1, 4, 1]})
CLEAN = TABLE.to_csv(index=False)


def read(content, **options):
    return sg.read_table(io.BytesIO(content.encode() if isinstance(content, str) else content), **options)


def workbook(**sheets):
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer, engine="openpyxl") as writer:
        for name, table in sheets.items():
            table.to_excel(writer, sheet_name=name, index=False, startrow=2, startcol=1)
    return buffer.getvalue()


FORMS = {
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "semicolons and decimal commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": TABLE.to_csv(index=False, decimal=","),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "European thousands": TABLE.to_csv(index=False, sep=";", decimal=",").replace("1234,5", "1.234,5"),
    "minus sign": CLEAN.replace("-", "−"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": TABLE.to_csv(index=False, sep="\t").encode("utf-16"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "titles": "Harvest, by field\nExported:,2020\n\n" + CLEAN,
    "Excel's hint": "sep=;\n" + TABLE.to_csv(index=False, sep=";"),
    "empty rows and columns": "".join(f",{line},,\n,,,,,\n" for line in CLEAN.splitlines()),
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "row numbers from pandas": TABLE.to_csv(),
    "row numbers saved twice": pd.read_csv(io.StringIO(TABLE.to_csv())).to_csv(),
    "row names from R": TABLE.set_axis(range(1, 5)).to_csv(index_label=False, sep=" ", quoting=2, na_rep="NA"),
    "row numbers that R read back": TABLE.set_axis(range(1, 5)).to_csv(index_label="X"),
    **{
        f"missing as {word}": TABLE.to_csv(index=False, na_rep=word)
        for word in ["NA", "n/a", "#N/A", ".", "-", "NULL", "?"]
    },
    "gzip": gzip.compress(CLEAN.encode()),
    "Excel": workbook(data=TABLE, blank=pd.DataFrame()),
    "Parquet": TABLE.to_parquet(),
}


@pytest.mark.parametrize("form", FORMS)
def test_an_ordinary_file_reads_as_the_clean_one(form, tmp_path):
    (tmp_path / "table").write_bytes(FORMS[form].encode() if isinstance(FORMS[form], str) else FORMS[form])
    pd.testing.assert_frame_equal(sg.read_table(tmp_path / "table"), read(FORMS[form]))
    pd.testing.assert_frame_equal(
        read(FORMS[form]).reset_index(drop=True), TABLE, check_dtype=False, check_column_type=False
    )


@pytest.mark.parametrize(
    ("content", "message", "option", "first"),
    [
        ('a,b\n"1,234",1\n"2,345",2\n', "'1,234' could have", {"decimal": "."}, 1234),
        ("a;b\n1.234;1\n2.345;2\n", "'1.234' could have", {"decimal": ","}, 1234),
        ("0.5,2\n3,4\n", "whether the file has a header", {"header": False}, 0.5),
        ("a,b\n1,-999\n2,3\n3,4\n", "-999", {"missing": ["-999"]}, 1),
        (workbook(one=TABLE, two=2 * TABLE), "'one', 'two'", {"sheet": "Two"}, 3),
        ("a,b\n7,8\n".encode("utf-16-le"), "encoding", {"encoding": "utf-16-le"}, 7),
    ],
    ids=range(6),
)
def test_an_ambiguity_is_named_and_an_option_settles_it(content, message, option, first):
    with pytest.raises(ValueError, match=message):
        read(content)
    assert read(content, **option).iloc[0, 0] == first


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a,a\n1,2\n", "'a' appears twice"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "Line 3 has 2 cells"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Column 3 has values but no name"),
        ("a,b\n" + 200 * "1,2\n" + "1,2,3\n", "line 202"),
        (",a,b\nx,1,2\ny,3,4\nTotal,4,6\n", "'Total'"),
        (gzip.compress(CLEAN.encode())[:-9], "damaged"),
        (TABLE.to_parquet()[:-9], "damaged"),
        (workbook(data=TABLE)[:-90], "workbook"),
    ],
    ids=range(10),
)
def test_a_broken_file_gets_its_cause(content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("title", ["", "Größen\n\n"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_large_file_reads_like_a_small_one(encoding, title, ending, tmp_path, monkeypatch):
    long = pd.concat(80 * [TABLE.iloc[:, [0, 2, 1]]], ignore_index=True)
    (tmp_path / "table").write_bytes((title + long.to_csv(index=False)).replace("\n", ending).encode(encoding))
    monkeypatch.setattr(source, "LARGE_BYTES", 1000)
    assert (source.head_of_plain_file(tmp_path / "table", 100) is None) == (encoding == "utf-16")
    pd.testing.assert_frame_equal(
        sg.read_table(tmp_path / "table").reset_index(drop=True), long, check_column_type=False
    )


def test_labels_keep_their_spelling():
    table = read("Rep,TIME,x\n1.1,02,5\n1.10,10,6\nNA,2h,7\n", labels=["rep", "time"])
    assert table["Rep"].tolist() == ["1.1", "1.10", "NA"]
    with pytest.raises(ValueError, match="letter case"):
        read("rep,x\nA,1\na,2\n", labels=["rep"])


def test_variables_in_rows_with_a_sample_sheet():
    matrix = "gene\tabout\t007\ts2\ts3\nNA\tkinase\t1\t2\t3\nTP53\tguard\t4\t5\t6\n"
    sheet = "time,sample,note\n10h,s3,x\n0h,007,y\n2h,s2,z\n"
    table = read(matrix, samples=io.StringIO(sheet), labels=["Time"])
    assert table.to_dict("list") == {"time": ["0h", "2h", "10h"], "NA": [1, 2, 3], "TP53": [4, 5, 6]}
    with pytest.raises(ValueError, match="'s3' is not in the sample sheet"):
        read(matrix, samples=io.StringIO(sheet.replace("10h,s3,x\n", "")))


def test_pairs_and_ties():
    assert read_pairs(io.StringIO("Source;Target;lag\nA;b;\nb;a;1\n"), ["a", "b"]) == [("a", "b"), ("b", "a", 1)]
    assert read_ties(io.StringIO("a,b,g\nb,c,g\n"), list("abc")) == [[("a", "b"), ("b", "c")]]
    with pytest.raises(ValueError, match=r"Line 2.*'z'"):
        read_pairs(io.StringIO("a,b\na,z\n"), ["a", "b"])


def test_limits(monkeypatch):
    with pytest.raises(ValueError, match="100,001 columns"):
        read(",".join(f"x{k}" for k in range(100_001)) + "\n1\n")
    monkeypatch.setattr(source, "MAX_BYTES", 100_000)
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("sheet.xml", 200_000 * " ")
    for content in (
        200_000 * "1",
        gzip.compress(200_000 * b"1"),
        archive.getvalue(),
        pd.DataFrame({"a": np.zeros(200_000)}).to_parquet(),
    ):
        with pytest.raises(ValueError, match="over the limit"):
            read(content)
