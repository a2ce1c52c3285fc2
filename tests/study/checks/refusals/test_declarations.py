"""`event` and `fatal` are declared, and a model stores no rare censoring label."""

import io
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ite_core import InputError, Outcome, Study, fit, load
from ite_core.study.setup_file import dump_setup, parse_setup

HORIZON = 5
DEATH = Outcome("died", "lower", 1, weight=0, time="survival", horizon=HORIZON, fatal=True)


def simulate_relapses(row_count=3000):
    """Return the table and the true effect on cost, which is eight times higher after relapse."""
    rng = np.random.default_rng(0)
    arm = rng.integers(2, size=row_count)
    relapse, death = rng.exponential(np.where(arm, 8, 4)), rng.exponential(15, row_count)
    end = np.minimum(death, rng.uniform(2, 9, row_count))

    def compute_cost(until):
        years = until.clip(max=HORIZON)
        return 1000 * years + 7000 * (years - relapse).clip(min=0)

    table = pd.DataFrame(
        {
            "arm": arm,
            "age": rng.integers(40, 85, row_count),
            "v1": 1 * (np.minimum(relapse, death) <= end),
            "years": np.minimum(relapse, end),
            "died": 1 * (death == end),
            "survival": end,
            "cost": compute_cost(end),
        }
    )
    complete_cost = compute_cost(death)
    return table, complete_cost[arm == 1].mean() - complete_cost[arm == 0].mean()


TABLE, COST_EFFECT = simulate_relapses()


def build_study(table=TABLE, **arguments):
    roles = {"treatment": "arm", "comparator": 0, "outcome": "v1", "event": 1, "time": "years"}
    roles |= {"horizon": HORIZON, "better": "lower", "covariates": ["age"], "randomised": True}
    return Study(table, **roles | arguments)


@pytest.mark.parametrize("name", ["CNSR", "v1", "status", "event_free", "death_censored"])
def test_event_is_required_unless_the_name_states_it(name):
    table = TABLE.assign(v1=1 - TABLE.v1).rename(columns={"v1": name})
    with pytest.raises(InputError, match=f"event=.*'{name}'"):
        build_study(table, outcome=name, event=None)
    assert build_study(table, outcome=name, event=0).digest == build_study().digest


def test_event_is_one_in_a_column_named_for_it():
    study = build_study(outcome="died", time="survival", event=None)
    assert study.targets.main.time_to_event.events == (1,)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "fatal=True"),
        ({"fatal": "no"}, "fatal must be True or False"),
        ({"fatal": False}, "add death as another outcome"),
        ({"fatal": False, "others": [replace(DEATH, horizon=3)]}, "horizon of 'v1', 5"),
    ],
)
def test_cost_needs_follow_up_to_death(arguments, message):
    with pytest.raises(InputError, match=message):
        build_study(cost="cost", **arguments)


@pytest.mark.parametrize(
    ("measure", "expected", "opposite"),
    [("risk", "lower", "higher"), ("time", "higher", "lower"), ("life_years", "higher", "lower")],
)
def test_fatal_outcome_cannot_count_death_as_gain(measure, expected, opposite):
    death = replace(DEATH, measure=measure, time_unit="years", better=opposite)
    main = {"outcome": death.column, "better": opposite} | death.get_options()
    for arguments in (main, {"others": [death]}):
        with pytest.raises(InputError, match=f"'died' has fatal=True.* Give better='{expected}'"):
            build_study(**arguments)
    assert build_study(**main | {"better": expected}).targets.main.better == expected
    assert build_study(**main | {"fatal": False}).targets.main.better == opposite


def test_cost_is_weighted_by_follow_up_to_death():
    study = build_study(cost="cost", fatal=False, others=[DEATH])
    is_incomplete = (TABLE.died == 0) & (TABLE.survival < HORIZON)
    np.testing.assert_array_equal(np.isnan(study.values[:, -1]), is_incomplete)
    effect = fit(study, "constant").summary()["average_effects"][-1]
    assert effect["estimate"] == pytest.approx(COST_EFFECT, rel=0.12)
    assert parse_setup(dump_setup(study.setup)) == study.setup


def test_vouched_cost_is_complete_for_every_patient():
    study = build_study(cost="cost", fatal=False, vouched=["cost"])
    np.testing.assert_array_equal(study.values[:, -1], TABLE.cost)


@pytest.mark.parametrize("name", ["event", "fatal"])
def test_from_setup_defers_missing_declaration_to_fit(name):
    declared = build_study(cost="cost", fatal=True)
    study = Study.from_setup(TABLE, replace(declared.setup, **{name: None}))
    assert study.digest == declared.digest
    with pytest.raises(InputError, match=f"{name}="):
        fit(study, "constant")


def test_model_omits_rare_censoring_labels_and_still_reads_its_study():
    table = TABLE.head(400).assign(v1=TABLE.v1.map({0: "in remission", 1: "relapse"}))
    table.loc[0, "v1"] = "moved to prison"
    study = build_study(table, event="relapse", competing=[], cost="cost", fatal=True)
    content = fit(study, "constant").to_bytes()
    text = zipfile.ZipFile(io.BytesIO(content)).read("model.json").decode()
    assert "in remission" in text and "moved to prison" not in text
    assert load(content).restore_study(table).digest == study.digest
