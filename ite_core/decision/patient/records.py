"""Look up patient records in a study."""

import numpy as np

from ite_core.decision.patient.result import ObservedRecord
from ite_core.decision.prices import get_reference_price
from ite_core.errors import InputError
from ite_core.model import Model
from ite_core.outcomes.utility import Utility
from ite_core.study.study import Study

_CANDIDATE_COUNT = 200


def get_observed_record(study: Study, row: int) -> ObservedRecord:
    return ObservedRecord(str(study.ids[row]), int(study.arm[row]), study.values[row])


def find_record(study: Study, identifier: str) -> int:
    """Return the row index of `identifier`. A partial match could be another patient, and fails."""
    normalised_ids = study.ids.astype(str).str.strip().str.lower()
    rows = np.flatnonzero(normalised_ids == identifier.strip().lower())
    if len(rows) != 1:
        raise InputError(
            f"{len(rows) or 'No'} records have that identifier. Type one in full, such as "
            f"{study.ids[0]}."
        )
    return int(rows[0])


def select_default_record(model: Model, study: Study) -> int:
    """Return the row index of the default record: complete, supported and with a clear effect.

    If the study has a cost, prefer a record whose preferred arm switches near a weight of 0.5.
    """
    rows = np.arange(0, len(study), len(study) // _CANDIDATE_COUNT or 1)
    assessment = model.assess(study.table.iloc[rows])
    gain, low, high = assessment.estimate_combination(Utility(model.targets).health)
    signal_to_noise = abs(gain) / (high - low).clip(1e-300)
    if model.targets.cost:
        monetary_gain, (cost, *_) = (
            gain * get_reference_price(model),
            assessment.estimate_effect(model.targets.cost),
        )
        # A cost within a factor of 2 of `monetary_gain` switches between weights 0.33 and 0.67.
        signal_to_noise *= (
            (monetary_gain > 0) & (cost > monetary_gain / 2) & (cost < monetary_gain * 2)
        )
    has_notes = np.array(assessment.support.notes) != ""
    order = np.lexsort((-signal_to_noise.max(axis=1), has_notes, -assessment.supported.sum(axis=1)))
    return int(rows[order[0]])
