"""The blueprint that a model file stores.

The analyst's rules stay whole. Identifiers, and rare labels that no prediction or validation
depends on, are removed.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ite_core.study.blueprint import Blueprint
from ite_core.study.schema import Schema
from ite_core.study.study import Study
from ite_core.tables.cells import Label, normalise_label, parse_numbers
from ite_core.tables.headers import find_optional_column
from ite_core.tables.preparing import Unknown
from ite_core.tables.preparing.label_redaction import ShareableLabelFilter
from ite_core.tables.preparing.replay import select_steps


def redact_blueprint(study: Study) -> Blueprint:
    """Return `study.shared_blueprint` without the rare labels that the model does not need."""
    blueprint, effects = study.shared_blueprint, study.prepared.effects
    setup = blueprint.setup
    required_indices = select_steps(study.source, setup.steps, setup.columns)
    required_steps = [setup.steps[index] for index in required_indices]
    used_keys = {normalise_label(name) for step in required_steps for name in step.input_columns}
    used_keys |= set(map(normalise_label, [*setup.columns, *blueprint.design.sites]))
    # In these columns, text that is not a declared code is reported as not a number.
    numeric_keys = {
        normalise_label(item.name) for item in blueprint.schema.covariates if not item.levels
    }
    numeric_keys -= {
        normalise_label(name)
        for step in required_steps
        if not isinstance(step, Unknown)
        for name in step.input_columns
    }

    def filter_codes(column: pd.Series | None, codes: Sequence[Label]) -> tuple[Label, ...]:
        if column is None or normalise_label(column.name) in used_keys - numeric_keys:
            return tuple(codes)
        shareable_codes = ShareableLabelFilter([column], np.arange(len(column))).filter_codes(codes)
        is_used = normalise_label(column.name) in used_keys
        return tuple(
            code for code in codes if code in shareable_codes or (is_used and _is_number(code))
        )

    steps = list(setup.steps)
    for index, (step, effect) in enumerate(zip(setup.steps, effects, strict=True)):
        if index not in required_indices:
            steps[index] = effect.redact()
        elif isinstance(step, Unknown):
            steps[index] = replace(step, codes=filter_codes(effect.inputs[0], step.codes))
    missing = {
        name: filter_codes(find_optional_column(study.source, name), codes)
        for name, codes in setup.missing.items()
    }
    covariates = tuple(
        replace(
            item,
            missing_codes=filter_codes(
                find_optional_column(study.source, item.name), item.missing_codes
            ),
        )
        if item.missing_codes
        else item
        for item in blueprint.schema.covariates
    )
    setup = replace(setup, steps=tuple(steps), missing=missing)
    return replace(blueprint, setup=setup, schema=Schema(covariates))


def _is_number(code: Label) -> bool:
    return bool(parse_numbers(pd.Series([code], dtype=object))[0].notna().all())
