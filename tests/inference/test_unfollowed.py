import numpy as np
import pandas as pd
import pytest

from ite_core import Study, fit, load
from ite_core.analysis import StudyAnalysis
from ite_core.inference.unfollowed import find_unfollowed_regions, mark_regions

HORIZON = 5


def compute_rate(table, arm):
    return np.exp(-3.4 + 0.03 * (table.age - 65) - 0.06 * (table.year - 2017) - 0.5 * arm)


def compute_risk(table, arm):
    return 1 - np.exp(-compute_rate(table, arm) * HORIZON**1.8)


def build_registry(get_censoring_time, size=2000):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "year": rng.integers(2012, 2022, size),
            "age": rng.normal(65, 10, size).round(),
            "site": rng.choice(list("ABC"), size),
            "arm": rng.integers(0, 2, size),
        }
    )
    event_time = (rng.exponential(size=size) / compute_rate(table, table.arm)) ** (1 / 1.8)
    censoring_time = get_censoring_time(table, rng) - rng.random(size)
    years, died = np.minimum(event_time, censoring_time), event_time <= censoring_time
    return Study(
        table.assign(years=years, died=died),
        treatment="arm",
        comparator=0,
        outcome="died",
        event=True,
        time="years",
        horizon=HORIZON,
        better="lower",
        covariates=["year", "age", "site"],
        randomised=True,
    )


@pytest.mark.parametrize("estimator", ["linear", "constant"])
def test_recent_years_are_refused_and_earlier_years_are_accurate(estimator):
    study = build_registry(lambda table, _: 2023 - table.year)
    model, table = load(fit(study, estimator).to_bytes()), study.table
    predictions, is_recent = model.predict(table), (table.year >= 2018).to_numpy()
    assert (predictions.status[is_recent] == "cannot say").all()
    assert predictions.notes[is_recent].str.contains("followed for long enough").all()
    errors = predictions.outcome_comparator[~is_recent] - compute_risk(table, 0)[~is_recent]
    assert errors.notna().mean() > 0.98 and errors.abs().mean() < 0.06
    averages = model.evidence.averages
    effect = averages.estimate_effect(1, model.targets.main)
    expected = (compute_risk(table, 1) - compute_risk(table, 0))[~is_recent].mean()
    assert effect.low < expected < effect.high
    assert averages.covered == len(StudyAnalysis(model, study).scores) == (~is_recent).sum()
    assert "followed to the horizon" in averages.population


@pytest.mark.parametrize("condition", ["site == 'C'", "site == 'C' and year >= 2017", "age > 72"])
def test_region_matches_the_patients_with_short_follow_up(condition):
    study = build_registry(lambda table, _: np.where(table.eval(condition), 4, 8))
    is_marked = mark_regions(find_unfollowed_regions(study), study.codes)
    np.testing.assert_array_equal(is_marked, study.table.eval(condition))


def test_heavy_random_censoring_gives_no_region():
    study = build_registry(lambda table, rng: 1 + rng.exponential(3, len(table)))
    assert find_unfollowed_regions(study) == ()
