"""However its times are written, a series gives the fit of plain numbers, or a message that names the cause."""

import datetime
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner

import sparseggm as sg
from sparseggm.cli import main

N = 60


def series(n=N):
    rng, values = np.random.default_rng(0), np.zeros((n, 3))
    for t in range(1, n):
        values[t] = values[t - 1] @ [[0.5, 0.6, 0], [0, 0.3, 0], [0, 0, 0.4]] + rng.standard_normal(3)
    return pd.DataFrame(values.round(4), columns=list("abc"))


def fit(table, **options):
    return sg.GraphicalVAR(0.05, center="variable", **options).fit(table)


def assert_same(model, clean):
    np.testing.assert_allclose(model.coefficients_, clean.coefficients_, atol=1e-6)


def run(path, *flags):
    return CliRunner().invoke(main, ["fit", str(path), "--var", "--alpha", "0.05", "--center", "variable", *flags])


def printed(path, *flags):
    result = run(path, *flags)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(scope="module")
def clean():
    return fit(series())


@pytest.fixture(scope="module")
def clean_output(tmp_path_factory):
    series().to_csv(path := tmp_path_factory.mktemp("clean") / "clean.csv", index=False)
    return printed(path)


def dates(start, step, spelling=None):
    """Two more than the series has, for a forecast."""
    times = pd.date_range(start, periods=N + 2, freq=step)
    return list(times if spelling is None else times.strftime(spelling))


def counted(spell, first=0):
    return [spell(k) for k in range(first, first + N + 2)]


# Each continues in its own spelling.
SPELLINGS = {
    "days before and after": counted("Day {}".format, -7),
    "days before and after, unspaced": counted("D{}".format, -7),
    "all before": counted("Day {}".format, -61),
    "hyphens": counted("T-{}".format, 1),
    "half hours": counted(lambda k: f"{k / 2:g}h", -4),
    "clock": counted(lambda k: f"{k // 2:02}:{k % 2 * 30:02}"),
    "clock with seconds": counted(lambda k: f"00:{k // 2:02}:{k % 2 * 30:02}"),
    "quarters": counted(lambda k: f"{k // 4}Q{k % 4 + 1}", 4 * 1995),
    "ISO days": dates("2019-12-20", "D", "%Y-%m-%d"),
    "ISO months": dates("2019-11-01", "MS", "%Y-%m"),
    "ISO hours": dates("2019-12-31", "h", "%Y-%m-%d %H:%M:%S"),
    "ISO with a zone": [str(time.tz_localize("Etc/GMT-1")) for time in dates("2019-12-31", "h")],
    "day first": dates("2019-12-20", "D", "%d/%m/%Y"),
    "month first": dates("2019-12-20", "D", "%m/%d/%Y"),
    "dots": dates("2019-12-20", "D", "%d.%m.%Y"),
    "first of the month": dates("2019-01-01", "MS", "%d/%m/%Y"),
    "day first with a clock": dates("2019-12-31", "h", "%d/%m/%Y %H:%M"),
    "month and year": dates("2019-11-01", "MS", "%m.%Y"),
    "two-digit years over the pivot": dates("1959-03-31", "QE", "%m/%d/%y"),
    "two-digit years over the century": dates("1995-03-31", "QE", "%m/%d/%y"),
    "two-digit years first": dates("2019-12-20", "D", "%y-%m-%d"),
    "two-digit years last": dates("2019-12-20", "D", "%d-%m-%y"),
    "Excel's months": dates("1998-01-01", "MS", "%b-%y"),
    "Excel's recent months": dates("2015-01-01", "MS", "%b-%y"),
    "Excel's days": dates("2019-12-20", "D", "%d-%b-%y"),
    "Stata's days": dates("2019-12-20", "D", "%d%b%Y"),
    "integer days": [int(text) for text in dates("2019-12-20", "D", "%Y%m%d")],
    "integer months": [int(text) for text in dates("2019-11-01", "MS", "%Y%m")],
    "month and year as a number": [float(text) for text in dates("2019-11-01", "MS", "%m.%Y")],
    "year and month as a number": [float(text) for text in dates("2019-11-01", "MS", "%Y.%m")],
    "timestamps": dates("2019-11-30", "ME"),
    "dates": [time.date() for time in dates("2019-11-01", "MS")],
    "periods": list(pd.period_range("2019-11", periods=N + 2, freq="M")),
    "durations": counted(lambda k: pd.Timedelta(hours=k)),
}
# These continue in a plainer one.
OTHERS = {
    "true minus": counted(lambda k: f"Day {k:+}".replace("-", "−"), -7),
    "mixed units": counted(lambda k: f"T{k * 15}min" if k % 4 else f"T{k // 4}h"),
    "afternoon": [text.lstrip("0").replace(":00", "").lower() for text in dates("2020-01-01 6:00", "15min", "%I:%M%p")],
    "stopwatch": counted(lambda k: f"{k}:00" if k < 60 else f"1:{k - 60:02}:00", 20),
    "hours that Excel gave seconds": counted(lambda k: f"{k}:00" + ":00" * (k >= 24)),
    "durations from pandas": counted(lambda k: str(pd.Timedelta(hours=k)), -3),
    "durations from Python": counted(lambda k: str(datetime.timedelta(hours=k)), -3),
    "clock objects": [time.time() for time in dates("2020-01-01", "10min")],
    "quarter first": counted(lambda k: f"Q{k % 4 + 1} {k // 4}", 4 * 1995),
    "long months": dates("2019-11-01", "MS", "%B %Y"),
    "long dates": dates("2019-12-20", "D", "%A, %B %d, %Y"),
    "American clock": dates("2019-12-31", "h", "%m/%d/%Y %I:%M:%S %p"),
    "midnight left out": [text.removesuffix(" 00:00") for text in dates("2019-12-31", "h", "%d/%m/%Y %H:%M")],
    "day first beside ISO": [
        time.strftime("%d/%m/%Y" if time.day > 12 else "%Y-%m-%d") for time in dates("2020-01-13", "D")
    ],
}
EVERY = SPELLINGS | OTHERS


@pytest.mark.parametrize("spelling", EVERY)
def test_order_gaps_and_forecasts(spelling, tmp_path):
    labels, kept = EVERY[spelling], ~np.isin(range(N), [12, 30, 31])
    # Rival readings are told apart by their even steps, so gaps need the format.
    needs = {"first of the month": "%d/%m/%Y", "two-digit years first": "%y-%m-%d", "two-digit years last": "%d-%m-%y"}
    needs |= {"Excel's recent months": "%b-%y", "Excel's days": "%d-%b-%y", "stopwatch": "%M:%S"}
    needs |= {"hours that Excel gave seconds": "%H:%M"}
    table, numbered = series().assign(time=labels[:N])[kept], series().assign(time=range(N))[kept]
    model = fit(table.sample(frac=1, random_state=0), time="time", time_format=needs.get(spelling))
    plain = fit(numbered, time="time")
    assert_same(model, plain)

    model.save(tmp_path / "model.npz")
    ahead = sg.load(tmp_path / "model.npz").forecast(table.tail(3), steps=2)
    np.testing.assert_allclose(ahead[list("abc")], plain.forecast(numbered.tail(3), steps=2)[list("abc")], atol=1e-5)
    if spelling in SPELLINGS:
        assert ahead["time"].tolist() == labels[N:]
    # The labels of a forecast read as the next times.
    longer = pd.concat([numbered, plain.forecast(numbered, steps=2)])
    assert model.score(pd.concat([table, ahead])) == pytest.approx(plain.score(longer), abs=1e-4)


@pytest.mark.parametrize("spelling", [name for name in EVERY if name != "hyphens"])
def test_a_file_saved_newest_first(spelling, clean_output, tmp_path):
    series().assign(time=EVERY[spelling][:N])[::-1].to_csv(tmp_path / "t.csv", index=False)
    assert printed(tmp_path / "t.csv", "--time", "time") == clean_output


def fitted_times(labels, **options):
    table = series(8 * len(labels)).assign(time=8 * labels[::-1], id=np.repeat(range(8), len(labels)))
    return list(fit(table, time="time", replicate="id", **options).network_.layout.times)


@pytest.mark.parametrize(
    "labels",
    [
        ["Day -7", "Day 0", "Day 3"],
        ["day_-7", "day_0", "day_3"],
        ["11am", "12pm", "1pm", "2pm"],
        ["12 a.m.", "9 a.m.", "12.30 p.m.", "1.30 p.m."],
        ["11.2019", "12.2019", "01.2020"],
        ["03/31/59", "06/30/75", "12/31/93", "09/30/09"],
        ["Jan-98", "Jan-99", "Jan-00", "Jan-01"],
        ["13/01/2020", "20/01/2020", "2020-02-01", "2020-03-01"],
        ["Jan 5", "Jan 6", "Jan 12"],
        ["1st May 2020", "2nd June 2020", "3rd Sept 2020"],
        [1.2, 2.2, 13.2],
        [2019.25, 2019.5, 2020.0],
    ],
    ids=lambda labels: str(labels[0]),
)
def test_a_few_uneven_times(labels):
    assert fitted_times(labels) == labels


@pytest.mark.parametrize(
    ("labels", "message", "time_format"),
    [
        (["45:00", "59:00", "1:05:00"], "hours first .* minutes first|minutes first .* hours first", "%M:%S"),
        (["19-12-31", "20-01-01", "20-01-05"], r"year first \(%y-%m-%d\).*day first", "%y-%m-%d"),
        (["02/01/2020", "01/02/2020", "03/02/2020"], "day first", "%d/%m/%Y"),
        (["01/11/2019", "01/12/2019", "01/01/2020"], "month first", "%d/%m/%Y"),
        (["Mar-30", "Mar-31", "Apr-01"], "time_format", "%b-%d"),
        (["Mar 30", "Mar 31", "Apr 1"], "no year", "%b %d"),
        (["Jan", "Feb", "Mar", "Apr"], "no clear order", "%b"),
        (["2019M12", "2020M01", "2020M02"], "no clear order", "%YM%m"),
        (["03/31/60", "06/30/85", "09/30/10", "12/31/35"], "century", None),
        (["13/01/2020", "14/01/2020", "01/15/2020"], "'01/15/2020'.*no clear order", None),
        (["2020-01-01", "2020-02-30", "2020-03-01"], "'2020-02-30'", None),
        (["500 min", "750 min", "1,000 min"], "thousands", None),
    ],
    ids=lambda value: str(value[0]) if isinstance(value, list) else "",
)
def test_two_readings_are_named_and_a_format_settles_them(labels, message, time_format):
    with pytest.raises(ValueError, match=message):
        fitted_times(labels)
    if time_format:
        assert fitted_times(labels, time_format=time_format) == labels


def test_labels_that_only_the_rows_order_would_explain():
    with pytest.raises(ValueError, match="'T-60' could have a hyphen or a minus"):
        fit(series().assign(time=[f"T{k}" for k in range(-N, 0)]), time="time")
    with pytest.raises(ValueError, match="pass midnight, from 23:50 to 00:00"):
        fit(series().assign(time=dates("2020-01-01 20:00", "10min", "%H:%M")[:N]), time="time")
    with pytest.raises(ValueError, match="pass New Year"):
        fit(series().assign(time=dates("2019-12-01", "D", "%d/%m")[:N]), time="time", time_format="%d/%m")
    with pytest.raises(ValueError, match="swapped day and month"):
        fitted_times([datetime.datetime(2020, 12, 1), "13/01/2020", "14/01/2020"])


def test_time_format_is_strict(clean_output, tmp_path):
    assert fitted_times([930, 1000, 1030], time_format="%H%M") == [930, 1000, 1030]
    assert fitted_times([9.3, 9.45, 10.0], time_format="%H.%M") == [9.3, 9.45, 10.0]
    for time_format, message in [("%m/%d/%Y", "'13/01/2020' .* does not have"), ("%Q", "strptime"), ("mixed", "must")]:
        with pytest.raises(ValueError, match=message):
            fitted_times(["11/01/2020", "12/01/2020", "13/01/2020"], time_format=time_format)
    with pytest.raises(ValueError, match="needs times"):
        fit(series(), time_format="%Y")
    series().assign(t=dates("2019-11-01", "MS", "%YM%m")[:N])[::-1].to_csv(tmp_path / "t.csv", index=False)
    assert "time_format" in run(tmp_path / "t.csv", "--time", "t").stderr
    assert printed(tmp_path / "t.csv", "--time", "t", "--time-format", "%YM%m") == clean_output


@pytest.mark.parametrize(
    "spelling", ["ISO days", "day first", "dates", "timestamps", "quarters", "clock", "half hours"]
)
def test_newest_first_with_times_for_row_names(spelling, clean, clean_output, tmp_path):
    table = series().set_axis(EVERY[spelling][:N])[::-1]
    assert_same(fit(table), clean)
    table.to_csv(tmp_path / "t.csv"), table.to_parquet(tmp_path / "t.parquet"), table.to_excel(tmp_path / "t.xlsx")
    for path in tmp_path.iterdir():
        assert_same(fit(sg.read_table(path)), clean)
        assert printed(path) == clean_output
    assert sg.SparseGGM(0.1).fit(sg.read_table(tmp_path / "t.csv")).n_features_in_ == 3


def test_other_row_names(clean, tmp_path):
    assert_same(fit(series().set_axis([f"s{N - k}" for k in range(N)])), clean)
    assert_same(fit(series()[::-1].reset_index(drop=True)[::-1]), clean)
    years = series().set_axis(range(1950, 1950 + N))[::-1]
    years.to_csv(tmp_path / "t.csv")
    assert "newest first" in run(tmp_path / "t.csv").stderr
    with pytest.raises(ValueError, match="newest first"):
        fit(series().rename_axis("day")[::-1])
    assert_same(fit(years.rename_axis("year"), time="year"), clean)
    with pytest.raises(ValueError, match="'2020-O1-05'"):
        fit(series().set_axis(EVERY["ISO days"][:N]).rename({"2020-01-05": "2020-O1-05"}))


@pytest.mark.parametrize(
    ("spell", "time_format"),
    [
        ("Day {}".format, None),
        ("S{}".format, None),
        (lambda day: (pd.Timestamp("2020-01-24") + pd.Timedelta(days=day)).strftime("%d/%m/%Y"), None),
        (lambda day: (pd.Timestamp("2020-01-24") + pd.Timedelta(days=day)).strftime("%y%m%d"), "%y%m%d"),
    ],
)
def test_a_diarys_days_go_in_order_and_carry_a_trend(spell, time_format):
    day, beep = np.divmod(np.arange(N), 5)
    numbered = series().assign(a=lambda table: table["a"] + day, day=day, beep=beep)
    table = numbered.assign(
        day=list(map(spell, day.tolist())), beep=[f"{(9 + k) % 12 + 1}{'ap'[int(k > 1)]}m" for k in beep]
    )
    roles = {"time": "beep", "segment": "day", "center": "trend"}
    model = sg.GraphicalVAR(0.05, time_format=time_format, **roles).fit(table[::-1])
    plain = sg.GraphicalVAR(0.05, **roles).fit(numbered)
    assert_same(model, plain)
    ahead = model.forecast(table.tail(12))
    assert ahead["day"].item() == spell(11)
    assert model.score(model.sample()) < 0
    np.testing.assert_allclose(ahead[list("abc")], plain.forecast(numbered.tail(12))[list("abc")], atol=1e-5)


@pytest.mark.parametrize("gap", ["", "NA", " "])
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_gap_in_a_second_time_column(gap, suffix, tmp_path):
    table = series().assign(year=2000 + np.arange(N) // 4, quarter=[k % 4 + 1 if k != 5 else gap for k in range(N)])
    (table.to_csv if suffix == "csv" else table.to_excel)(path := tmp_path / f"t.{suffix}", index=False)
    assert "'quarter' is missing a value in row 7" in run(path, "--time", "year", "--time", "quarter").stderr


@pytest.mark.parametrize("style", ["[h]:mm:ss", "h:mm", "[mm]:ss"])
def test_durations_of_a_workbook_past_24_hours(style, clean, clean_output, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["time", *"abc"])
    for hour, *values in series()[::-1].itertuples():
        book.active.append([hour / 24, *values])
        book.active.cell(book.active.max_row, 1).number_format = style
    book.save(tmp_path / "t.xlsx")
    assert_same(fit(sg.read_table(tmp_path / "t.xlsx"), time="time"), clean)
    assert printed(tmp_path / "t.xlsx", "--time", "time") == clean_output


def test_month_and_year_among_decimal_commas(clean):
    text = series().assign(time=EVERY["month and year"][:N]).to_csv(index=False, sep=";", decimal=",")
    assert_same(fit(sg.read_table(io.StringIO(text), labels=["time"]), time="time"), clean)


def test_october_is_not_a_tenth():
    table = sg.read_table(io.StringIO("t,x\n2019.11,1\n2019.9,2\n2019.10,3\n"), labels=["t"])
    assert fitted_times(table["t"].tolist()) == ["2019.9", "2019.10", "2019.11"]
