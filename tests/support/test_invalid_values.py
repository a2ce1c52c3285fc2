import numpy as np
import pandas as pd
import pytest

from ite_core import Study, fit
from ite_core.reporting.writers.prediction_table import build_prediction_table
from ite_core.study.setup import About
from ite_core.tables.reading import read_patients

TYPICAL_PATIENT = {"age": 50, "egfr": 80, "medicines": 3, "vessels": 1, "weight": 135, "female": 1}


def simulate_patients(row_count, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 90, row_count),
            "egfr": rng.normal(70, 22, row_count).clip(12).round(),
            "medicines": rng.poisson(4, row_count),
            "vessels": rng.integers(1, 5, row_count),
            "weight": (65 + rng.gamma(6, 11, row_count)).round(),
            "female": rng.integers(2, size=row_count),
            "arm": rng.choice(["Drug", "None"], row_count),
            "score": rng.normal(size=row_count),
        }
    )


@pytest.fixture(scope="module")
def model():
    roles = {"treatment": "arm", "comparator": "None", "outcome": "score", "better": "higher"}
    about = About(units={"egfr": "mL/min", "weight": "lb"})
    return fit(
        Study(simulate_patients(1000, 0), covariates=[*TYPICAL_PATIENT], about=about, **roles),
        "linear",
    )


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"egfr": 1.4}, "mL/min to"),
        ({"egfr": 0}, "mL/min"),
        ({"age": 9}, "expected 18 to 89"),
        ({"age": 15}, "expected 18 to 89"),
        ({"medicines": -1}, "a whole number from 0"),
        ({"vessels": 2.5}, "a whole number from 1 to 4"),
        ({"weight": 62}, "lb"),
    ],
)
def test_impossible_value_is_unsupported_and_note_gives_expected_range(model, changes, expected):
    row = model.predict(TYPICAL_PATIENT | changes).iloc[0]
    assert row.status == "cannot say" and expected in row.notes


@pytest.mark.parametrize("changes", [{"age": 61.5}, {"age": 17}, {"age": 92}, {"egfr": 10}])
def test_valid_value_near_range_is_supported(model, changes):
    assert model.predict(TYPICAL_PATIENT | changes).status[0] != "cannot say"


def test_false_rejection_rate_is_below_one_percent(model):
    assert (model.predict(simulate_patients(3000, 1)).status == "cannot say").mean() < 0.01


@pytest.mark.parametrize(
    "change",
    [
        {"weight": lambda table: table.weight / 2.2046},
        {"weight": lambda table: table.weight * 2.2046},
        {"egfr": lambda table: table.egfr / 60},
        {"medicines": lambda table: table.medicines * 30},
        {"female": lambda table: table.female + 1},
    ],
)
def test_unit_mismatch_rejects_in_range_cells(model, change):
    scored = model.predict(simulate_patients(300, 1).assign(**change))
    assert set(scored.status) == {"cannot say"}
    assert scored.notes.str.contains(f"{next(iter(change))} seems to be in another unit").all()


@pytest.mark.parametrize("name", TYPICAL_PATIENT)
@pytest.mark.parametrize("ascending", [True, False])
def test_narrow_cohort_is_not_unit_mismatch(model, name, ascending):
    extreme = simulate_patients(3000, 1).sort_values(name, ascending=ascending).head(100)
    assert not model.predict(extreme).notes.str.contains("another unit").any()


@pytest.mark.parametrize(
    ("cell", "expected_value"),
    [("50-55", 52.5), (">85", 85), ("85+", 85), ("<55", None), (">50", None), ("20-80", None)],
)
def test_range_cell_is_parsed_or_imputed_with_note(model, cell, expected_value):
    range_prediction, point_prediction = (
        model.predict(TYPICAL_PATIENT | {"age": age}, raw=True) for age in (cell, expected_value)
    )
    assert range_prediction.outcome_arm[0] == point_prediction.outcome_arm[0]
    assert (
        "age is given as a range" in range_prediction.notes[0]
        and range_prediction.status[0] != "cannot say"
    )


def test_scored_file_preserves_identifier_column(model):
    table = simulate_patients(4, 1).assign(ID14=[0, 0, 1, 0], mrn=["007", "008", "", "012"])
    parsed = read_patients(
        table.to_csv(index=False).replace("\n", "\n\n", 2).encode(), name="a.csv"
    )
    assert build_prediction_table(model, parsed).patient.tolist() == ["007", "008", "row 6", "012"]
