import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ite_core import InputError, Study, fit
from ite_core.datasets.catalogue import load_study
from ite_core.datasets.censored import simulate_censored
from ite_core.study.baseline import participant_flow, target_table
from ite_core.study.check import check_study
from ite_core.study.grouping import group_by, list_grouping_columns
from ite_core.study.setup_file import dump_setup, parse_setup

COHORT = simulate_censored(800)
TABLE = COHORT.table


def build_study(columns=None, **changes):
    return replace(COHORT, table=TABLE.assign(**columns or {})).make_study(**changes)


@pytest.mark.parametrize(
    ("columns", "changes", "message"),
    [
        ({}, {"horizon": None}, "Give a horizon"),
        ({}, {"horizon": "3"}, "Give a horizon"),
        ({}, {"time": None}, "needs time="),
        ({}, {"measure": "hazard"}, "measure must be"),
        ({}, {"competing": None}, "Name as competing"),
        ({}, {"competing": ["relapse"]}, "both the event"),
        ({}, {"event": "Relapsed"}, "No patient has 'Relapsed'"),
        ({}, {"event": None}, "Name the event"),
        ({}, {"outcome": "cost"}, "different values"),
        ({}, {"covariates": ["age", "years"]}, "two roles"),
        ({}, {"measure": "life_years", "time_unit": None}, "Give time_unit"),
        ({}, {"measure": "life_years", "discount": 3.5}, "such as 0.035"),
        ({}, {"discount": 0.03}, "Only life years"),
        ({}, {"horizon": 0.001}, "later horizon"),
        ({"years": TABLE.years - 0.1}, {}, "negative"),
        ({"years": TABLE.years.where(TABLE.status == "relapse")}, {}, "Give everyone a time"),
        ({"status": TABLE.status.replace("censored", None)}, {}, "marks none as censored"),
    ],
)
def test_study_refuses_invalid_censored_setup(columns, changes, message):
    with pytest.raises(InputError, match=message):
        build_study(columns, **changes)


def test_study_refuses_horizon_beyond_follow_up_and_suggests_maximum():
    with pytest.raises(InputError, match="Censoring leaves only 0") as raised:
        build_study(horizon=10)
    max_horizon = float(re.search(r"works is ([\d.]+)\.", str(raised.value))[1])
    build_study(horizon=max_horizon)
    with pytest.raises(InputError, match="latest horizon"):
        build_study(horizon=max_horizon * 1.02)


def test_study_accepts_horizon_when_events_deplete_risk_set():
    status = np.where(TABLE.years < 1, TABLE.status.replace("death", "relapse"), "relapse")
    study = build_study({"status": status}, horizon=100, competing=None)
    np.testing.assert_allclose(fit(study, "linear").evidence.averages.means, 1, atol=0.01)


def test_study_accepts_multiple_event_labels():
    composite = build_study(event=["Relapse", "death"], competing=None)
    has_ended = (TABLE.status != "censored").to_numpy()
    np.testing.assert_array_equal(composite.values[:, 0] == 1, has_ended & (TABLE.years <= 3))
    no_time_options = dict.fromkeys(("competing", "time", "horizon"))
    binary_study = build_study(event=["relapse", "death"], vouched=["status"], **no_time_options)
    np.testing.assert_array_equal(binary_study.values[:, 0], has_ended)
    assert (
        Study.from_setup(TABLE, parse_setup(dump_setup(composite.setup))).digest == composite.digest
    )
    assert build_study({"years": TABLE.years * 1.0001}).digest != build_study().digest


def test_descriptive_tables_distinguish_censored_from_missing():
    study = build_study({"years": TABLE.years.mask(TABLE.index < 4)}, cost="cost", vouched="cost")
    flow = participant_flow(study)
    assert flow["No outcome"].sum() == 4 and flow["Censored early for outcome"].sum() > 350
    assert np.isnan(study.values[:, 1]).sum() > 350
    assert target_table(study).Mean[0] < np.nanmean(study.values[study.arm == 0, 0]) - 0.04
    assert not [finding for finding in check_study(study) if finding.level == "warning"]


def test_group_by_refuses_follow_up_time():
    study = build_study()
    assert "years" not in list_grouping_columns(study)
    with pytest.raises(InputError, match="known before treatment"):
        group_by(study, "years")


def build_anonymous_study(values, flag, outcome, **options):
    """Build a study whose column names give no hint of a time or a status."""
    table = TABLE[["age", "stage", "arm"]].iloc[: len(values)].assign(u=values, v=1 * flag)
    roles = {"treatment": "arm", "comparator": "Drug", "covariates": ["age", "stage"]}
    return Study(table, outcome=outcome, better="lower", **roles, **options)


rng = np.random.default_rng(0)
HAZARD = np.exp(0.6 * TABLE.stage.to_numpy())
DEATH = rng.exponential(500, 800) / HAZARD
DIED = DEATH < 150
GBSG = load_study("breast-cancer").table
CENSORED = {
    "as a study closes": (GBSG.rfstime.to_numpy(), GBSG.status.to_numpy()),
    "coded the other way": (GBSG.rfstime.to_numpy() / 30.4, 1 - GBSG.status.to_numpy()),
    "throughout": (
        np.minimum(DEATH, left := rng.exponential(800, 800)).round(),
        left > DEATH,
    ),
}
UNCENSORED = {
    "complete follow-up": (DEATH.clip(max=150).round(), DIED),
    "cost": (rng.lognormal(8 + np.log(HAZARD) / 2 - 0.4 * DIED, 0.9), DIED),
    "stay": (1 + rng.negative_binomial(2, 1 / (1 + 4 * HAZARD**0.5)), DIED),
    "count": (rng.poisson(2 * HAZARD), DIED),
    "dropout": (np.where(DIED, np.nan, rng.normal(50 - 5 * np.log(HAZARD), 9)), DIED),
}


@pytest.mark.parametrize("outcome", ["u", "v"])
@pytest.mark.parametrize("kind", CENSORED)
def test_study_detects_censoring_from_values_unless_vouched(kind, outcome):
    with pytest.raises(InputError, match=r"outcome='v', time='u'.*vouched="):
        build_anonymous_study(*CENSORED[kind], outcome)
    build_anonymous_study(*CENSORED[kind], outcome, vouched=[outcome])


@pytest.mark.parametrize("outcome", ["u", "v"])
@pytest.mark.parametrize("kind", UNCENSORED)
def test_study_accepts_uncensored_outcomes(kind, outcome):
    assert build_anonymous_study(*UNCENSORED[kind], outcome).targets.main.time_to_event is None


def test_study_refuses_binary_outcome_missing_for_censored_patients():
    times, events = CENSORED["as a study closes"]
    at_five_years = pd.Series(1.0 * (times < 1826)).mask((times < 1826) & (events == 0))
    with pytest.raises(InputError, match="blank for the patients whose 'u' ended early"):
        build_anonymous_study(times, at_five_years, "v")
    build_anonymous_study(times, pd.Series(1.0 * (times < 1826)).mask(np.arange(686) % 4 == 0), "v")
