"""Parsing of irregular cells and columns once a study assigns them roles."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ite_core import InputError
from ite_core.workspace.store import Workspace


def test_cost_dash_is_zero_in_accounting_format_and_otherwise_rejected(table, study_factory):
    is_zero_cost = table.index % 5 == 0
    formatted = table.cost.map(" {:,.2f} ".format)
    accounting = study_factory(table.assign(cost=formatted.mask(is_zero_cost, " -   ")))
    assert (
        accounting.digest
        == study_factory(table.assign(cost=table.cost.mask(is_zero_cost, 0))).digest
    )
    with pytest.raises(InputError, match="'cost' has '-', which could mean zero or unknown"):
        study_factory(table.assign(cost=formatted.mask(is_zero_cost, "-")))


def test_single_bracketed_value_is_not_parsed_as_negative(table, study_factory):
    with pytest.raises(InputError, match=r"'age' holds numbers but also '\(82\)'"):
        study_factory(table.assign(age=table.age.astype(str).mask(table.index == 3, "(82)")))


def test_duration_covariate_is_in_days_and_date_is_rejected(table, study_factory):
    hours = np.random.default_rng(0).integers(0, 300, len(table))
    wait = pd.to_timedelta(hours, "h")
    for types in ({}, {"wait": "number"}):
        study = study_factory(table.assign(wait=wait), "wait", types=types)
        np.testing.assert_allclose(study.codes[:, -1], hours / 24)
        assert study.schema.covariates[-1].unit == "days"
    with pytest.raises(InputError, match="'wait' is typed as a number"):
        study_factory(table.assign(wait=pd.Timestamp(2020, 1, 1) + wait), "wait", types=types)
    with pytest.raises(InputError, match="'score' holds durations"):
        study_factory(table.assign(score=wait))


def test_version_1_study_keeps_its_digest(tmp_path):
    shutil.copytree(Path(__file__).parent / "version_1_cells", tmp_path / "old")
    workspace = Workspace(tmp_path / "old")
    (entry,) = workspace.studies.entries()
    assert workspace.open_study(entry.id).digest == entry.details["digest"]
