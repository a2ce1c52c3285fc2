"""Restoration of a stored study under the preparation rules that its blueprint names."""

import pandas as pd

from ite_core.migrations.version_1.steps import RulesVersion1
from ite_core.study.blueprint import Blueprint
from ite_core.study.study import Study
from ite_core.tables.preparing.pipeline import CURRENT_RULES
from ite_core.tables.preparing.visits import Visits

_RULES_BY_VERSION = {rules.version: rules for rules in (RulesVersion1(), CURRENT_RULES)}


def restore_study(table: pd.DataFrame, blueprint: Blueprint) -> Study:
    """Rebuild a study from its source `table`, with the values that it had when it was stored."""
    return Study.restore(table, blueprint, _RULES_BY_VERSION[blueprint.rules_version])


def restore_digest(study: Study, saved_digest: str) -> None:
    """Give `study` its `saved_digest` if it has unrounded visit totals.

    Under `rules_version` 1, imputed totals differ in the last bit between BLAS builds, so a
    recomputed digest would not match the study's models on another machine.
    """
    has_visits = any(isinstance(step, Visits) for step in study.setup.steps)
    if has_visits and study.blueprint.rules_version == RulesVersion1.version:
        study.digest = saved_digest
