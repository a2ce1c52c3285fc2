"""Sites: hospitals, practices and other groups whose patients share a treatment propensity."""

import numpy as np
import pandas as pd

from ite_core._util.arrays import Flags, Integers
from ite_core.tables.cells import encode_labels, get_canonical_labels
from ite_core.tables.kinds import tokenise_name

_SITE_TOKENS = frozenset(
    {"site", "centre", "center", "hospital", "hosp", "clinic", "practice", "gp", "ward", "icu"}
    | {"trust", "facility", "institution", "inst", "provider", "surgeon", "physician", "doctor"}
    | {"school", "village", "district", "county", "region", "country", "cluster"}
    | {"siteid", "siteno", "hospid", "hospno", "hospnum", "pracid", "centreid", "centerid"}
)
_IDENTIFIER_TOKENS = frozenset(
    {"id", "no", "nr", "num", "number", "code", "name", "study", "trial"}
)
# A judgement. A few patients who crossed over do not make a comparison within sites.
_MIN_MIXED_PROPORTION = 0.25


def is_site_name(name: object) -> bool:
    """Return whether `name` denotes a site, as "hospital_id" does and "hospital_days" does not."""
    tokens = tokenise_name(name)
    return bool(tokens & _SITE_TOKENS) and tokens <= _SITE_TOKENS | _IDENTIFIER_TOKENS


def encode_sites(column: pd.Series) -> Integers:
    """Return each row's site index, from 0. Blank cells form one more site."""
    indices, _ = encode_labels(column, list(get_canonical_labels(column).values()))
    return np.unique(indices, return_inverse=True)[1]


def count_arms_by_site(arm: Integers, sites: Integers) -> Integers:
    """Return patient counts of shape (n_sites, n_arms)."""
    arm_count = arm.max() + 1
    return np.bincount(sites * arm_count + arm, minlength=(sites.max() + 1) * arm_count).reshape(
        -1, arm_count
    )


def has_several_arms(arm: Integers, sites: Integers) -> Flags:
    """Return a mask of the patients whose site has more than one arm."""
    return (np.count_nonzero(count_arms_by_site(arm, sites), axis=1) > 1)[sites]


def is_cluster_assigned(arm: Integers, sites: Integers) -> bool:
    """Return whether most patients are at a site that has a single arm."""
    return bool(has_several_arms(arm, sites).mean() < _MIN_MIXED_PROPORTION)


def get_assignment_units(arm: Integers, clusters: Integers) -> Integers:
    """Return each patient's unit of assignment: the cluster, or else the patient."""
    return clusters if is_cluster_assigned(arm, clusters) else np.arange(len(arm))


def compute_weighted_group_size(groups: Integers) -> float:
    """Return the size-weighted mean group size: the design effect of a group-level variable."""
    return float(np.bincount(groups)[groups].mean())
