"""The folds of a model from format version 1, which did not store them.

This is a frozen copy of that release's algorithm. Any change would assign such a model's patients
to folds that were trained on them.
"""

import numpy as np

from ite_core._util.arrays import Integers
from ite_core.study.blueprint import Cohort


def reconstruct_v1_folds(cohort: Cohort, arm_order: Integers, seed: int) -> Integers:
    main = cohort.targets.main
    events = main.family.find_events(cohort.values[:, main.index])
    strata = 4 * arm_order[cohort.arm] + 2 * np.isnan(cohort.values).any(axis=1) + events
    sizes = np.bincount(cohort.clusters)
    tie_breakers = np.random.default_rng(seed).random(len(sizes))
    order = np.lexsort((tie_breakers, np.bincount(cohort.clusters, strata) / sizes))
    return (np.argsort(order) % 5)[cohort.clusters]
