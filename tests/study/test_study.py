import numpy as np
import pandas as pd
import pytest

from ite_core import InputError


def test_study_orders_comparator_first(table, study_factory):
    study = study_factory(table)
    assert study.arms == ["None", "Drug"]
    np.testing.assert_array_equal(study.arm, table.arm == "Drug")
    np.testing.assert_array_equal(study_factory(table, comparator="drug ").arm, 1 - study.arm)
    assert study.ids[6] == "0007"


@pytest.mark.parametrize("label", ["2", "2.0", 2, 2.0, np.int64(2)])
def test_study_matches_numeric_labels_across_types(table, study_factory, label):
    coded = table.assign(arm=np.where(table.arm == "Drug", 1.0, 2.0), score=1 + (table.score > 3))
    study = study_factory(coded, comparator=label, event=label)
    assert study.arms == [2, 1] and study.targets.main.family.is_binary
    np.testing.assert_array_equal(study.values[:, 0], table.score > 3)


def test_digest_is_invariant_to_table_formatting(table, study_factory):
    clean = table.assign(age=table.age.mask(table.index < 4))
    unformatted = table.astype(object)
    unformatted.loc[:3, "age"] = ["", "NA", ".", "unknown"]
    unformatted.loc[9, "arm"] = f" {table.arm[9].upper()}"
    unformatted["cost"] = table.cost.map("${:,.2f}".format)
    unformatted = unformatted.reindex([*range(200), -1, *range(200, 400)]).rename(columns=str.upper)
    study = study_factory(unformatted.iloc[:, ::-1])
    assert study.digest == study_factory(clean).digest
    assert study.no_arm_count == 0


def test_digest_depends_on_cells_and_design(table, study_factory):
    changed = table.copy()
    changed.loc[399, "cost"] += 0.01
    studies = [
        study_factory(table),
        study_factory(changed),
        study_factory(table.replace({"IV": "V"})),
        study_factory(table, better="lower"),
        study_factory(table, randomised=True),
        study_factory(table, allocation=0.5),
    ]
    assert len({study.digest for study in studies}) == len(studies)


def test_study_parses_single_bound_as_number_and_bands_as_categories(table, study_factory):
    table["band"] = np.where(table.age < 50, "<50", ">=50")
    table["smokes"] = np.resize(["None", "1", "2"], len(table))
    table["age"] = table.age.astype(str).mask(table.index == 0, ">89")
    study = study_factory(table, "band", "smokes")
    age, *_, band, smokes = study.schema.covariates
    assert not age.levels and study.codes[0, 0] == 89
    assert band.levels == ("<50", ">=50") and smokes.levels == ("1", "2", "None")


def test_study_drops_constant_and_empty_columns_but_keeps_checkbox(table, study_factory):
    table = table.assign(same=1, empty=np.nan, ticked=np.where(table.age > 70, 1, np.nan))
    study = study_factory(table, "same", "empty", "ticked")
    assert study.dropped_covariates == ["same", "empty"]
    np.testing.assert_array_equal(study.codes[:, -1], table.age > 70)
    encoded = study.schema.encode(table.head(4).assign(ticked=["1", "", "0", "maybe"]))
    np.testing.assert_array_equal(encoded.codes[:, -1], [1, 0, 0, np.nan])
    assert encoded.is_unreadable[:, -1].tolist() == [False, False, False, True]


def test_schema_round_trips_codes_and_centres_features(table, study_factory):
    table["site"] = np.resize([10, 2, 1], len(table))
    table["gene"] = np.resize(["AA", "Aa", "aa"], len(table))
    study = study_factory(table, "site", "gene", types={"site": "category"})
    schema = study.schema
    assert schema.covariates[3].levels == ("1", "2", "10")
    assert schema.decode(study.codes).gene.tolist() == table.gene.tolist()
    np.testing.assert_array_equal(schema.encode(schema.decode(study.codes)).codes, study.codes)
    np.testing.assert_allclose(schema.build_features(study.codes).mean(axis=0), 0, atol=1e-5)
    assert schema.encode(table.tail(1)).codes.tolist() == [study.codes[-1].tolist()]


def replace_first_cell(column, cell):
    return column.astype(object).mask(column.index == 0, cell)


INVALID_TABLES = {
    "like a dose": lambda t: t.assign(arm=t.age),
    "All 400 patients are in the arm 'None' and 0": lambda t: t.assign(arm="None"),
    "'None' has 396, 'Drug' has 4": lambda t: t.assign(arm=["Drug"] * 4 + ["None"] * 396),
    r"holds 'Drug' \(400\)": lambda t: t.assign(arm="Drug"),
    "'id' repeats in 1 rows": lambda t: t.assign(id=replace_first_cell(t.id, "0002 ")),
    "no column 'stage'. Its columns are 'stag'": lambda t: t.rename(columns={"stage": "stag"}),
    "2 columns are named 'age'": lambda t: pd.concat([t, t.age], axis=1),
    "'age' holds numbers but also 'old'": lambda t: t.assign(age=replace_first_cell(t.age, "old")),
    "'age' holds numbers but also 'two'": lambda t: t.assign(
        age=replace_first_cell(t.age % 4, "two")
    ),
    "numbers with units": lambda t: t.assign(age=t.age.astype(str) + " y"),
    "like dates": lambda t: t.assign(age=pd.to_datetime(t.age, unit="D")),
    "like an identifier": lambda t: t.assign(age="P" + t.id),
    "'cost' must hold numbers, but has 'free'": lambda t: t.assign(
        cost=replace_first_cell(t.cost, "free")
    ),
    "zero or unknown": lambda t: t.assign(cost=replace_first_cell(t.cost, "None")),
    "name the label that counts as the event": lambda t: t.assign(score=t.sex),
    "Only 3 patients": lambda t: t.assign(score=t.index < 3),
    "the same for every patient": lambda t: t.assign(cost=5),
}


@pytest.mark.parametrize("message", INVALID_TABLES)
def test_study_refuses_invalid_table(table, study_factory, message):
    with pytest.raises(InputError, match=message):
        study_factory(INVALID_TABLES[message](table))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"covariates": ["age", "SCORE"]}, "two roles"),
        ({"covariates": [f"x{n}" for n in range(501)]}, "between 1 and 500"),
        ({"better": "up"}, "higher"),
        ({"cluster": "stage"}, "4 clusters"),
        ({"allocation": {"Drug": 0.9, "None": 0.5}}, "adding up to 1"),
        ({"types": {"stage": "flag"}}, "not a tick box"),
    ],
)
def test_study_refuses_invalid_setup(table, study_factory, changes, message):
    with pytest.raises(InputError, match=message):
        study_factory(table, **changes)


@pytest.mark.parametrize(
    ("time", "flag"), [("days", "cens"), ("time", "status"), ("OS_months", "OS_event")]
)
def test_study_refuses_undeclared_censored_time(table, study_factory, time, flag):
    table[time], table[flag] = table.age, table.index % 2
    with pytest.raises(InputError, match=f"'{flag}' marks as censored"):
        study_factory(table, outcome=time)


def test_study_accepts_uncensored_time_as_outcome(table, study_factory):
    table = table.assign(
        died=table.age < 60, survival_days=table.age.clip(upper=60), hospital_days=table.age % 9
    )
    for outcome in ("survival_days", "hospital_days"):
        np.testing.assert_array_equal(
            study_factory(table, outcome=outcome).values[:, 0], table[outcome]
        )
    with pytest.raises(InputError, match="Censored"):
        study_factory(table.assign(days=replace_first_cell(table.age, "365+")), outcome="days")
