"""Two small public-domain data sets, both as distributed with statsmodels."""

from importlib.resources import files

import numpy as np
import pandas as pd

__all__ = ["grunfeld", "us_macro"]

US_MACRO_CREDIT = (
    "US quarterly series, 1959 to 2009, from the Federal Reserve Bank of St. Louis (FRED) and the Bureau of "
    "Labor Statistics; compiled by Skipper Seabold for statsmodels; public domain."
)


def us_macro() -> pd.DataFrame:
    """Quarterly changes in nine US economic series, 1959 to 2009.

    The sources are the Federal Reserve Bank of St. Louis (FRED) and the Bureau of Labor Statistics, as compiled by
    Skipper Seabold.

    Returns
    -------
    DataFrame of shape (202, 10)
        The time is in `quarter`. `gdp`, `consumption`, `investment`, `government`, `income`, `prices` and `money` are
        growth in percent (100 times the change in the logarithm). `interest` and `unemployment` are differences.

    Examples
    --------
    >>> us_macro()["quarter"].iloc[[0, -1]].tolist()
    ['1959Q2', '2009Q3']
    """
    raw = _read("us_macro.csv")
    amounts = {
        "realgdp": "gdp", "realcons": "consumption", "realinv": "investment", "realgovt": "government",
        "realdpi": "income", "cpi": "prices", "m1": "money",
    }  # fmt: skip
    rates = {"tbilrate": "interest", "unemp": "unemployment"}
    levels = pd.concat([100 * np.log(raw[list(amounts)]), raw[list(rates)]], axis=1).rename(columns=amounts | rates)
    changes = levels.diff()
    changes.insert(
        0, "quarter", [f"{year}Q{quarter}" for year, quarter in zip(raw["year"], raw["quarter"], strict=True)]
    )
    return changes.iloc[1:].reset_index(drop=True)


def grunfeld() -> pd.DataFrame:
    """Investment, market value and capital of 11 US firms, 1935 to 1954.

    From Yehuda Grunfeld's thesis, as reconstructed by Kleiber and Zeileis.

    Returns
    -------
    DataFrame of shape (220, 5)
        A panel with `invest`, `value` and `capital` for each `firm` and `year`.

    References
    ----------
    Kleiber and Zeileis (2010). The Grunfeld data at 50. German Economic Review 11, 404-417.

    Examples
    --------
    >>> grunfeld().shape
    (220, 5)
    """
    return _read("grunfeld.csv")


def _read(name: str) -> pd.DataFrame:
    with files(__name__).joinpath(name).open("rb") as file:
        return pd.read_csv(file)
