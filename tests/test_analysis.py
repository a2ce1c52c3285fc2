"""`StudyAnalysis` shares one set of scores and held-out predictions between analyses."""

from unittest.mock import Mock

import numpy as np
import pytest

from ite_core import InputError
from ite_core.analysis import StudyAnalysis
from ite_core.decision.population.budget import Budget
from ite_core.decision.population.economics import appraise
from ite_core.decision.study_results import AnalysisRequests, compute_study_results
from ite_core.inference import cross_fitting
from ite_core.reporting.sections.study import build_study_report
from ite_core.shrinkage import layer


def spy_on(monkeypatch, module, name):
    spy = Mock(wraps=getattr(module, name))
    monkeypatch.setattr(module, name, spy)
    return spy


def test_full_report_computes_scores_and_held_out_shrinkage_once(case, monkeypatch):
    trial = case()
    model, economics = trial.model, appraise(trial.model)
    scores_spy = spy_on(monkeypatch, cross_fitting, "compute_aipw_scores")
    shrinkage_spy = spy_on(monkeypatch, layer, "cross_fit_shrinkage")
    results = compute_study_results(
        StudyAnalysis(model, trial.study.source),
        economics,
        Budget(100_000),
        AnalysisRequests({"age": [60]}, "stage"),
    )
    report = build_study_report(model, economics, results)
    titles = {section.title for chapter in report.chapters.values() for section in chapter}
    assert {"Policies", "A fixed budget", "Patients in each fold"} <= titles
    assert scores_spy.call_count == 1
    # The shrinkage of each target is a separate fit.
    assert [call.args[2].name for call in shrinkage_spy.call_args_list] == list(model.targets.names)


def test_scores_reproduce_stored_average_effects(case):
    trial = case()
    scores = StudyAnalysis(trial.model, trial.study).scores
    np.testing.assert_allclose(scores.aipw.mean(axis=0), trial.model.evidence.averages.means, 1e-5)


def test_constructor_rejects_other_data(case):
    trial = case()
    with pytest.raises(InputError, match="not the data that the model was fitted to"):
        StudyAnalysis(trial.model, trial.study.source.iloc[:-1])
