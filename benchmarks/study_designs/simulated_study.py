"""The result of a design's simulator."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ite_core import Study
from ite_core._util.arrays import Floats
from ite_core.study.setup import DESIGN_ARGUMENTS


@dataclass(frozen=True)
class SimulatedStudy:
    """A simulated table, with the true effects of the first non-comparator arm on its main outcome.

    Parameters
    ----------
    table : DataFrame
        The study's table.
    arguments : mapping
        The keyword arguments of `Study`.
    average_effect : float
        The true average effect in the population that `arguments` declare.
    patients : DataFrame
        The covariates of new patients.
    patient_effects : ndarray of shape (n_patients,)
        The true effect for each row of `patients`.
    """

    table: pd.DataFrame
    arguments: Mapping[str, Any]
    average_effect: float
    patients: pd.DataFrame
    patient_effects: Floats

    def build_study(self) -> Study:
        return Study(self.table, **self.arguments)

    def build_plain_study(self) -> Study:
        """Return the study without the design's arguments and the columns that only they name."""
        arguments = {
            name: value for name, value in self.arguments.items() if name not in DESIGN_ARGUMENTS
        }
        named_columns = [
            self.arguments.get(name)
            for name in ("entry", "treatment_time", "trial", "sample_weight")
        ]
        strata = self.arguments.get("strata", ())
        named_columns += [strata] if isinstance(strata, str) else strata
        kept_columns = {*arguments["covariates"], arguments.get("cluster")}
        dropped_columns = [name for name in named_columns if name and name not in kept_columns]
        table = self.table.drop(columns=dropped_columns)
        if trial := self.arguments.get("trial"):
            # Trials allocate in different ratios, so a study that ignored them would be refused.
            table["site"] = self.table[trial]
            arguments["covariates"] = [*arguments["covariates"], "site"]
        return Study(table, **arguments)


type Simulator = Callable[[int, int], SimulatedStudy]  # takes `seed` and `row_count`
