"""The results of every analysis in a study report that needs patient-level data."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from ite_core.analysis import SitePerformances, StudyAnalysis
from ite_core.decision.population.budget import Budget
from ite_core.decision.population.economics import Economics
from ite_core.decision.population.options import Options
from ite_core.decision.population.sensitivity import Sensitivity, analyse_sensitivity
from ite_core.effects.subgroups import SubgroupAnalysis
from ite_core.errors import InputError
from ite_core.model import Model
from ite_core.prediction.performance import Performance
from ite_core.study.study import Study


@dataclass
class AnalysisRequests:
    """The subgroup and site columns that the analyst requested."""

    by: dict[str, Sequence[float] | None] = field(default_factory=dict)  # column -> cut points
    site: str | None = None


@dataclass(frozen=True)
class StudyResults:
    study: Study
    performances: dict[str, Performance]  # held out, by target name
    sites: SitePerformances | None
    subgroups: list[SubgroupAnalysis]
    fold_counts: pd.DataFrame
    sensitivity: Sensitivity
    options: Options


def compute_study_results(
    analysis: StudyAnalysis,
    economics: Economics,
    budget: Budget | None = None,
    requests: AnalysisRequests | None = None,
    alternative_models: Sequence[Model] = (),
) -> StudyResults:
    """Run the report's analyses on one set of scores.

    Raises InputError if `budget` has a total and `economics` has no cost, or if a column of
    `requests` cannot define groups.
    """
    budget, requests = budget or Budget(), requests or AnalysisRequests()
    if budget.total is not None and not economics.has_cost:
        raise InputError("This study has no cost, so there is no budget. Give an arm a price.")
    return StudyResults(
        analysis.study,
        analysis.performances,
        analysis.evaluate_sites(requests.site) if requests.site else None,
        analysis.estimate_subgroup_effects(requests.by),
        analysis.count_by_fold(),
        analyse_sensitivity(analysis, economics, alternative_models),
        Options(analysis.model, economics, analysis, budget),
    )
