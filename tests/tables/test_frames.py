"""Every public call gives the same result for pandas, pyarrow and polars tables."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from ite_core import InputError, Study, fit, from_visits, read_table
from ite_core.reporting.writers.prediction_table import build_prediction_table
from ite_core.tables.frames import to_dataframe
from ite_core.tables.preparing import Join, prepare

ROLES = {
    "treatment": "arm",
    "comparator": "A",
    "outcome": "score",
    "better": "higher",
    "covariates": ["age", "sex"],
    "id": "id",
}


def make_patients(seed):
    rng = np.random.default_rng(seed)
    age = rng.integers(40, 85, 200)
    return pd.DataFrame(
        {
            "id": [f"{site}.{patient}" for site in (1, 2) for patient in range(1, 101)],
            "arm": rng.choice(["A", "B"], 200),
            "age": age,
            "sex": rng.choice(["F", "M"], 200),
            "score": age / 10 + rng.normal(size=200),
        }
    )


@pytest.fixture(scope="module")
def fitted_model():
    return fit(Study(make_patients(0), **ROLES), "constant")


@pytest.fixture(params=[pa.table, pl.from_pandas], ids=["pyarrow", "polars"])
def converter(request):
    return request.param


def test_dataframe_is_returned_unchanged():
    table = make_patients(0)
    assert to_dataframe(table) is table


@pytest.mark.parametrize("value", ["patients.csv", None, pl.Series([1]), np.zeros((2, 2))])
def test_to_dataframe_rejects_non_tables(value):
    with pytest.raises(InputError, match=f"got {type(value).__name__}"):
        to_dataframe(value)


def test_study_accepts_arrow_tables(fitted_model, converter):
    table = converter(make_patients(0))
    assert Study(table, **ROLES).digest == fitted_model.study_digest
    assert Study.from_setup(table, fitted_model.setup).digest == fitted_model.study_digest


def test_predictions_accept_arrow_tables(fitted_model, converter):
    table = make_patients(1).head(5)
    assert_frame_equal(fitted_model.predict(converter(table)), fitted_model.predict(table))
    assert_frame_equal(
        build_prediction_table(fitted_model, converter(table)),
        build_prediction_table(fitted_model, table),
    )
    actual, expected = (
        fitted_model.explain(row) for row in (converter(table.head(1)), table.head(1))
    )
    pd.testing.assert_series_equal(actual.contributions, expected.contributions)


def test_subgroups_accept_arrow_tables(fitted_model, converter):
    table = make_patients(0)
    assert fitted_model.subgroups(converter(table), "sex") == fitted_model.subgroups(table, "sex")


def test_new_cohorts_accept_arrow_tables(fitted_model, converter):
    table = make_patients(1)
    assert fitted_model.validate(converter(table)) == fitted_model.validate(table)
    actual, expected = (fitted_model.recalibrate(cohort) for cohort in (converter(table), table))
    assert_frame_equal(actual.predict(table), expected.predict(table))


def test_steps_accept_arrow_tables(converter):
    table, steps = make_patients(0), [Join("labs", "id", ["score"])]
    files = {"labs": converter(table[["id", "score"]])}
    assert_frame_equal(prepare(converter(table.drop(columns="score")), steps, files).table, table)


def test_visits_accept_arrow_tables(converter):
    visits = read_table(b"id,years,utility\n1.1,0,0.5\n1.1,1,0.7\n1.10,0,0.8\n1.10,1,1\n")
    totals = from_visits(converter(visits), id="id", time="years", utility="utility")
    assert dict(zip(totals.id, totals.qalys, strict=True)) == pytest.approx(
        {"1.1": 0.6, "1.10": 0.9}
    )


@pytest.mark.parametrize("name", ["id", "v1"])
def test_decimal_identifiers_reach_studies_and_scores(name):
    original = make_patients(0).rename(columns={"id": name})
    table = read_table(original.to_csv(index=False).encode())
    study = Study(table, **ROLES | {"id": name})
    assert study.ids.tolist() == original[name].tolist()
    assert (
        build_prediction_table(fit(study, "constant"), table).patient.tolist()
        == original[name].tolist()
    )
