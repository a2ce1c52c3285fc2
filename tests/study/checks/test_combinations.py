import pickle
from itertools import combinations

import pytest
from registries import DESIGN_ARGUMENTS, simulate_registry

from ite_core import InputError, Study, fit
from ite_core.study.checks.refusals import combinations as combination_checks
from ite_core.study.checks.refusals.errors import DesignError
from ite_core.study.guide import read_back
from ite_core.study.setup_file import dump_setup, parse_setup

DESIGN_PAIRS = [
    pair for pair in combinations(DESIGN_ARGUMENTS, 2) if pair != ("treated", "overlap")
]


@pytest.mark.parametrize("designs", DESIGN_PAIRS, ids="-".join)
def test_design_pair_fits_or_is_refused_with_both_names(designs):
    table, roles, arguments = simulate_registry(*designs)
    try:
        study = Study(table, **roles, **arguments)
    except InputError as error:
        subject = str(error).partition(". ")[0]
        assert "is not supported with" in subject
        assert all(any(name in subject for name in DESIGN_ARGUMENTS[key]) for key in designs)
    else:
        (effect,) = fit(study, "constant").summary()["average_effects"]
        # The true effect is 0, and the interval's width is about four standard errors.
        assert abs(effect["estimate"]) < effect["high"] - effect["low"] < 1


@pytest.mark.parametrize(
    ("design", "phrase"),
    [
        ("entry", "at risk only from “joined”"),
        ("landmark", "at the landmark, 1,"),
        ("strata", "adjusted for “period”"),
        ("trial", "trials in “source”"),
        ("sample_weight", "weighted by “people”"),
        ("treated", "who were treated"),
    ],
)
def test_design_survives_setup_file_and_is_read_back(design, phrase):
    table, roles, arguments = simulate_registry(design)
    study = Study(table, **roles, **arguments)
    setup = parse_setup(dump_setup(study.setup))
    assert {name: getattr(setup, name) for name in arguments} == arguments
    assert phrase in read_back(setup, study.arms)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"landmark": 1}, "landmark needs treatment_time"),
        ({"treatment_time": "wait"}, "treatment_time needs landmark"),
        ({"treatment_time": "wait", "landmark": "1"}, "landmark must be a time"),
        ({"population": "ATT"}, "population must be one of"),
        ({"trial": ["wait"]}, "trial must be one column"),
        ({"strata": ["ward"]}, "'ward'"),
        ({"sample_weight": "age"}, "two roles"),
    ],
)
def test_invalid_design_argument_is_refused(arguments, message):
    table, roles, _ = simulate_registry("landmark")
    with pytest.raises(InputError, match=message):
        Study(table, **roles, **arguments)


def test_pair_tables_name_only_known_features():
    features = {*combination_checks._SETUP_FEATURES, *combination_checks._BLUEPRINT_FEATURES}
    rows = (*combination_checks.REQUIRED_PAIRS, *combination_checks.UNSUPPORTED_PAIRS)
    assert {name for row in rows for name in row[:2]} <= features


def test_remedy_is_named_in_message_and_survives_pickling():
    remedy = {"treatment_time": "wait", "landmark": None}
    error = pickle.loads(pickle.dumps(DesignError("wait", "Cause.", "it is so", remedy)))
    assert error.remedy == remedy
    assert "treatment_time='wait', landmark=... (--treatment-time 'wait' --landmark ...)" in str(
        error
    )
