"""Delayed entry: risk sets, pseudo-values, the average's population and the refusals."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.duration.survfunc import SurvfuncRight

from ite_core import InputError, Outcome, Study, fit, load
from ite_core.outcomes.survival.follow_up import FollowUp, discretise_follow_up
from ite_core.outcomes.survival.product_limit import count_at_risk, estimate_kaplan_meier

ARGUMENTS = {
    "treatment": "arm",
    "comparator": 0,
    "outcome": "status",
    "event": 1,
    "time": "days",
    "horizon": 1000,
    "better": "lower",
    "covariates": ["age", "severe"],
    "entry": "joined",
}


def compute_hazard(severe, arm):
    return 6e-4 * np.exp(0.8 * severe - 0.4 * arm)


def build_entrants(count, competing_hazard=0.0):
    """Return the survivors to entry. Treated and severe patients more often enter late."""
    rng = np.random.default_rng(0)
    arm, severe = rng.integers(0, 2, (2, count))
    hazard = compute_hazard(severe, arm)
    time = rng.exponential(1 / (hazard + competing_hazard))
    cause = np.where(rng.random(count) < hazard / (hazard + competing_hazard), 1, 2)
    entry = (rng.random(count) < 0.2 + 0.4 * arm + 0.2 * severe) * rng.uniform(0, 1100, count)
    end = entry + rng.uniform(200, 2500, count)
    table = pd.DataFrame({"arm": arm, "severe": severe, "age": rng.integers(40, 85, count)})
    table = table.assign(joined=entry, days=np.minimum(time, end), status=cause * (time <= end))
    return table[time > entry].reset_index(drop=True)


TABLE = build_entrants(1200)


def test_kaplan_meier_and_risk_sets_match_statsmodels():
    study = Study(TABLE, **ARGUMENTS)
    follow_up = study.targets.main.time_to_event.read_follow_up(study.table)
    for arm in (0, 1):
        rows = TABLE[TABLE["arm"] == arm]
        expected = SurvfuncRight(rows["days"], rows["status"], entry=rows["joined"])
        arm_follow_up, times = follow_up.take(study.arm == arm), expected.surv_times
        assert estimate_kaplan_meier(arm_follow_up, times) == pytest.approx(expected.surv_prob)
        assert count_at_risk(arm_follow_up, times).tolist() == expected.n_risk.tolist()
        assert study.crude_means[arm, 0] == pytest.approx(1 - expected.surv_prob[times <= 1000][-1])


def test_patient_is_not_at_risk_of_events_tied_with_entry():
    follow_up = FollowUp(
        np.array([5.0, 9, 9, 20]), np.array([1, 1, 0, 0]), np.array([0.0, 5, 4.99, 12])
    )
    assert count_at_risk(follow_up, np.array([0, 5, 9])).tolist() == [1, 2, 2]
    timeline = discretise_follow_up(follow_up, 12)
    assert timeline.first_step.tolist() == [0, 51, 50, 121]
    assert timeline.is_censored_early.tolist() == [False, False, True, True]


@pytest.mark.parametrize(("measure", "competing_hazard"), [("risk", 0), ("time", 4e-4)])
def test_each_arms_mean_is_recovered_from_time_zero(measure, competing_hazard):
    table = build_entrants(5000, competing_hazard)
    options = {"measure": measure, "competing": [2] if competing_hazard else None}
    model = load(fit(Study(table, **ARGUMENTS | options), "linear").to_bytes())
    hazard = compute_hazard(table["severe"].to_numpy(), np.array([[0], [1]]))
    total = hazard + competing_hazard
    expected = hazard / total * -np.expm1(-1000 * total)
    if measure == "time":
        expected = 1000 - (1000 * hazard / total - expected / total)
    averages = model.evidence.averages
    errors = averages.means[:, 0] - expected.mean(axis=1)
    assert (np.abs(errors) < 2.5 * np.sqrt(np.diag(averages.covariance))).all()
    assert (np.abs(errors) < 0.06 * expected.mean(axis=1)).all()
    assert "counted from time 0" in averages.population
    assert not model.evidence.fitted_ratios


def test_entry_of_zero_changes_nothing():
    table = TABLE.assign(joined=0).head(400)
    declared = fit(Study(table, **ARGUMENTS), "constant")
    plain = fit(Study(table, **ARGUMENTS | {"entry": None}), "constant")
    assert declared.identity == plain.identity
    assert declared.summary()["average_effects"] == plain.summary()["average_effects"]
    assert declared.predict(table.head(20)).equals(plain.predict(table.head(20)))


def test_digest_covers_entry_times():
    earlier = TABLE.assign(joined=0.99 * TABLE["joined"])
    assert Study(earlier, **ARGUMENTS).digest != Study(TABLE, **ARGUMENTS).digest


def test_undeclared_entry_is_refused_with_its_remedy():
    with pytest.raises(InputError, match="entry='joined'") as error:
        Study(TABLE, **ARGUMENTS | {"entry": None})
    assert error.value.remedy == {"entry": "joined"}


def test_remedy_for_entry_dates_gives_the_same_study():
    expected = TABLE.assign(joined=TABLE["joined"] // 1, days=np.ceil(TABLE["days"]))
    diagnosed = pd.Timestamp("2010-01-01") + pd.to_timedelta(TABLE.index * 7919 % 1200, "D")
    table = expected.assign(
        diagnosed=diagnosed, joined=diagnosed + pd.to_timedelta(expected["joined"], "D")
    )
    arguments = ARGUMENTS | {"time_unit": "days"}
    with pytest.raises(InputError, match="delayed entry") as error:
        Study(table, **arguments | {"entry": None})
    study = Study(table, **arguments | error.value.remedy)
    assert study.digest == Study(expected, **arguments).digest


@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "is blank"), (-1, "is negative"), (1e4, "is later than 'days'")]
)
def test_invalid_entry_is_refused(value, message):
    table = TABLE.assign(joined=TABLE["joined"].mask(TABLE.index == 3, value))
    with pytest.raises(InputError, match=f"'joined' {message} in 1 row"):
        Study(table, **ARGUMENTS)


@pytest.mark.parametrize(
    ("column", "message"),
    [("arm", "no one on '1' had entered"), ("severe", "'joined' depends on 'severe'")],
)
def test_group_with_no_early_entrants_is_refused(column, message):
    table = TABLE[(TABLE[column] == 0) | (TABLE["joined"] > 100)]
    with pytest.raises(InputError, match=f"{message}.*not identified"):
        Study(table, **ARGUMENTS)


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ({"cost": "amount", "fatal": True}, "cost"),
        ({"others": [Outcome("amount", "lower")]}, "'amount' in others"),
        ({"allocation": 0.5}, "allocation"),
        ({"sample_weight": "amount"}, "sample_weight"),
    ],
)
def test_unsupported_argument_is_refused_by_name(arguments, name):
    table = TABLE.assign(amount=np.random.default_rng(0).uniform(10, 20, len(TABLE)))
    with pytest.raises(InputError, match=f"entry is not supported with {name}"):
        Study(table, **ARGUMENTS | arguments)


def test_start_stop_rows_are_refused_despite_entry():
    split_time = (TABLE["joined"] + TABLE["days"]) / 2
    table = TABLE.assign(patient=TABLE.index)
    first, second = table.assign(days=split_time, status=0), table.assign(joined=split_time)
    rows = first.reindex(table.index.repeat(2)).reset_index(drop=True)
    rows.iloc[1::2] = second.to_numpy()
    with pytest.raises(InputError, match="intervals of follow-up"):
        Study(rows, **ARGUMENTS)
