"""The covariates and ten simulated instances of the 2016 ACIC data analysis contest."""

import tomllib
from typing import Any

import pandas as pd

from ite_core._util.resources import DATA_DIRECTORY
from ite_core.errors import InputError

INSTANCES = range(1, 11)
CREDIT = (
    "Dorie V, Hill J, Shalit U, Scott M, Cervone D. Automated versus do-it-yourself methods for "
    "causal inference. Statistical Science 2019;34(1):43-68. Covariates from the Collaborative "
    "Perinatal Project, as published in the causallib package."
)
TERMS = "Community Data License Agreement, Sharing, version 1.0 (CDLA-Sharing-1.0)."

_DIRECTORY = DATA_DIRECTORY / "studies" / "acic"


def load_covariates() -> pd.DataFrame:
    """Return the 4,802 rows of `x_1` to `x_58`, as published."""
    return pd.read_csv(_DIRECTORY / "x.csv.gz")


def load_instance(number: int) -> pd.DataFrame:
    """Return arm `z`, outcomes `y0`, `y1` and means `mu0`, `mu1` for each covariate row."""
    if number not in INSTANCES:
        raise InputError(f"The bundled ACIC instances are numbered 1 to 10, not {number!r}.")
    return pd.read_csv(_DIRECTORY / f"zymu_{number}.csv.gz")


def load_codebook() -> dict[str, Any]:
    """Return `columns` (name, label, unit and levels of each) and `not_in_2017` (row indices)."""
    return tomllib.loads((_DIRECTORY / "codebook.toml").read_text(encoding="utf-8"))
