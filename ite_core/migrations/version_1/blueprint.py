"""The blueprint of format version 1, which took every column literally."""

from dataclasses import replace

import pandas as pd

from ite_core.study.blueprint import Blueprint
from ite_core.study.covariates import describe_covariate
from ite_core.study.schema import Covariate
from ite_core.study.setup import Setup
from ite_core.study.study import fit_blueprint
from ite_core.tables.kinds import infer_kind


def fit_literal_blueprint(table: pd.DataFrame, setup: Setup) -> Blueprint:
    """Fit a blueprint with no pooled labels, detected codes or outliers."""
    vouched_setup = replace(setup, vouched=tuple(map(str, table.columns)))
    blueprint = fit_blueprint(table, vouched_setup, setup.allocation, _fit_literal_covariate)
    return replace(blueprint, setup=setup)


def _fit_literal_covariate(name: str, column: pd.Series, setup: Setup) -> Covariate | None:
    return describe_covariate(
        name, column, setup.types.get(name) or infer_kind(name, column), setup.about
    )
