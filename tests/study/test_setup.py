import json

import numpy as np
import pytest

from ite_core import InputError, Study
from ite_core.study.guide import read_back, suggest_columns
from ite_core.study.setup import About
from ite_core.study.setup_file import dump_setup, parse_setup


def test_suggest_columns_returns_types_that_study_accepts(table, study_factory):
    table = table.assign(
        site=table.age % 6,
        ticked=np.where(table.age > 70, "Yes", None),
        weight=table.age.astype(str).mask(table.index == 0, "heavy"),
        remark="Seen " + table.id,
        empty=None,
    )
    suggestions = {column.name: column for column in suggest_columns(table)}
    assert [name for name, column in suggestions.items() if not column.is_usable] == [
        "id",
        "remark",
        "empty",
    ]
    types = {name: suggestions[name].kind for name in ("age", "stage", "site", "ticked", "weight")}
    assert list(types.values()) == ["number", "category", "category", "flag", "number"]
    assert (
        suggestions["arm"].labels == ("Drug", "None") and "'heavy'" in suggestions["weight"].remark
    )
    assert study_factory(table, covariates=list(types), types=types).schema.names == list(types)


def test_read_back_states_arms_direction_and_design(table, study_factory):
    study = study_factory(
        table.assign(score=table.sex), event="Male", better="lower", allocation=0.5
    )
    assert read_back(study.setup, study.arms) == (
        "Compare “Drug” with “None”. Fewer patients with “score” = “Male” is better. "
        "Cost is “cost”. Arms were randomised. All 3 covariates were known before treatment."
    )


def test_setup_round_trip_rebuilds_same_study(table, study_factory):
    about = About(title="Étude", units={"age": "years"}, reference_price=20_000)
    study = study_factory(table, allocation={"drug": 2 / 3, "none": 1 / 3}, about=about)
    setup = parse_setup(dump_setup(study.setup))
    assert setup == study.setup
    assert Study.from_setup(table, setup).digest == study.digest


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"version": 99}, "Upgrade"),
        ({"format": "other"}, "not a set-up file"),
        ({"randomized": True}, "has 'randomized'"),
        ({"randomised": "no"}, "'randomised' cannot be 'no'"),
        ({"covariates": "age"}, "'covariates' cannot be"),
        ({"about": {"labels": {"age": 1}}}, "'about.labels.age' cannot be"),
        ({"better": ...}, "lacks 'better'"),
    ],
)
def test_parse_setup_refuses_invalid_entries(table, study_factory, edit, message):
    content = json.loads(dump_setup(study_factory(table).setup)) | edit
    with pytest.raises(InputError, match=message):
        parse_setup(
            json.dumps({name: value for name, value in content.items() if value is not ...})
        )
