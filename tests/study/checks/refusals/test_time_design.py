import numpy as np
import pytest
from fixtures import time_designs
from fixtures.time_designs import FAULTY, ORDINARY, find_refused_column

from ite_core import InputError, Study
from ite_core.study.checks.refusals.time_design import check_time_design


def get_case_id(value):
    return getattr(value, "__name__", value)


@pytest.mark.parametrize(("build", "variant"), FAULTY, ids=get_case_id)
def test_faulty_design_is_refused_by_its_values(build, variant):
    table, arguments, column = build(np.random.default_rng(0), 500, variant)
    assert find_refused_column(table, arguments) == column


@pytest.mark.parametrize(("build", "variant"), ORDINARY, ids=get_case_id)
def test_ordinary_columns_are_accepted(build, variant):
    table, arguments, _ = build(np.random.default_rng(0), 500, variant)
    assert find_refused_column(table, arguments) is None


@pytest.mark.parametrize(
    ("build", "variant", "cause"),
    [
        (time_designs.build_immortal_time, "blank", "immortal time"),
        (time_designs.build_delayed_entry, "some", "delayed entry"),
        (time_designs.build_start_stop, "no id", "intervals of follow-up"),
        (time_designs.build_unequal_exposure, "by arm", "count of events"),
    ],
    ids=get_case_id,
)
def test_design_error_names_cause_unless_vouched(build, variant, cause):
    table, arguments, column = build(np.random.default_rng(1), 400, variant)
    with pytest.raises(InputError, match=cause):
        Study(table, **arguments)
    assert len(Study(table, **arguments, vouched=[column])) == len(table)


def test_wait_after_randomisation_is_accepted():
    rng = np.random.default_rng(2)
    table, wait = time_designs.build_survival_table(rng, 600), rng.exponential(60, 600)
    table["wait"] = np.where((table.arm == 1) & (wait < table.time), wait, np.nan)
    assert len(Study(table, **time_designs.SURVIVAL, randomised=True)) == 600


def test_cohort_with_one_arm_is_checked():
    table, arguments, _ = time_designs.build_delayed_entry(np.random.default_rng(3), 500, "some")
    blueprint = Study(table.drop(columns="entry"), **arguments).blueprint
    with pytest.raises(InputError, match="'entry' looks like a delayed entry"):
        check_time_design(blueprint.apply(table[table.arm == 1]))
