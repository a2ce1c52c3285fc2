"""Every entry point takes an outcome's options from `OutcomeSpec`."""

import json
import pydoc
from argparse import ArgumentParser
from dataclasses import fields
from inspect import signature

import numpy as np
import pytest

from ite_core import Outcome, Study
from ite_core.cli.fit import add_arguments
from ite_core.outcomes.spec import OutcomeSpec
from ite_core.study.setup import Setup
from ite_core.study.setup_file import dump_setup

ROLES = {
    "treatment": "arm",
    "comparator": "A",
    "outcome": "died",
    "better": "lower",
    "covariates": ("age",),
}
OPTION_NAMES = [option.name for option in fields(OutcomeSpec)]


def test_outcome_keeps_its_positional_order():
    expected = "column better event weight time horizon measure competing time_unit discount fatal"
    assert list(signature(Outcome).parameters)[:11] == expected.split()


def test_options_are_flags_and_top_level_setup_entries():
    add_arguments(parser := ArgumentParser())
    arguments = parser.parse_args(["patients.csv", "--out", "model.ite"])
    assert set(OPTION_NAMES) <= vars(arguments).keys()
    assert set(OPTION_NAMES) <= json.loads(dump_setup(Setup(**ROLES))).keys()


@pytest.mark.parametrize(("documented", "record_type"), [(Study, Setup), (Outcome, Outcome)])
def test_help_documents_every_field(documented, record_type):
    text = pydoc.render_doc(documented, renderer=pydoc.plaintext)
    for name in (record_field.name for record_field in fields(record_type)):
        assert f"  {name} : " in text
        assert name in signature(documented).parameters


def test_main_outcome_has_the_options_of_the_setup_as_builtins():
    setup = Setup(**ROLES, event=np.array([1, 2]), time="days", horizon=np.int64(30))
    assert setup.outcomes == {"outcome": Outcome("died", "lower", (1, 2), 1.0, "days", 30)}
    assert (type(setup.horizon), type(setup.event[0])) == (int, int)


def test_study_rejects_unknown_argument(table):
    with pytest.raises(TypeError, match="unexpected keyword argument 'horizn'"):
        Study(table, **ROLES, horizn=5)


def test_study_rejects_absent_required_argument(table):
    with pytest.raises(TypeError, match="'better'"):
        Study(table, **{name: value for name, value in ROLES.items() if name != "better"})
