"""What an analyst declares about a new cohort, in addition to the model's set-up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from ite_core.study.checks.refusals.setup import check_arguments
from ite_core.study.setup import Setup
from ite_core.tables.cells import normalise_label
from ite_core.tables.headers import find_columns
from ite_core.tables.preparing.step import as_tuple


@dataclass(frozen=True)
class CohortDeclarations:
    """The arguments of `Study` that resolve a refusal, for a new cohort."""

    randomised: bool | None = None  # None for the design of the model's study
    missing: Mapping[str, Any] | None = None
    vouched: Sequence[str] = ()

    def apply(self, setup: Setup, table: pd.DataFrame) -> Setup:
        """Return the set-up of the cohort in `table`, whose allocation is not the study's."""
        randomised = setup.randomised if self.randomised is None else self.randomised
        check_arguments(randomised, self.missing)
        added_codes, vouched = self.missing or {}, as_tuple(self.vouched)
        derived_keys = {
            normalise_label(name) for step in setup.steps for name in step.output_columns
        }
        find_columns(
            table,
            [
                name
                for name in (*added_codes, *vouched)
                if normalise_label(name) not in derived_keys
            ],
        )
        missing = setup.missing | {
            name: setup.missing.get(name, ()) + as_tuple(codes)
            for name, codes in added_codes.items()
        }
        return replace(
            setup,
            randomised=bool(randomised),
            allocation=None,
            missing=missing,
            vouched=setup.vouched + vouched,
        )
