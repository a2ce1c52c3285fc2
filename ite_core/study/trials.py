"""The trials of a pooled study."""

import numpy as np

from ite_core.study.blueprint import Cohort


def list_trial_names(cohort: Cohort) -> list[str]:
    """Return each trial's label, in the order of the indices in `cohort.trials`."""
    assert cohort.setup.trial and cohort.trials is not None
    first_rows = np.unique(cohort.trials, return_index=True)[1]
    return [str(label) for label in cohort.get_column(cohort.setup.trial).iloc[first_rows]]
