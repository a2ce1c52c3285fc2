"""Inference of a study's design: which covariates are sites, and which are not predictors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from ite_core._util.arrays import Integers
from ite_core.errors import InputError
from ite_core.storage.records import record
from ite_core.study.covariates import infer_covariate_kind
from ite_core.study.design.separation import Assignment
from ite_core.study.design.sites import (
    compute_weighted_group_size,
    count_arms_by_site,
    encode_sites,
    get_assignment_units,
    is_cluster_assigned,
    is_site_name,
)
from ite_core.study.design.strata import combine_groups, is_assigned_by_cell
from ite_core.study.roles import encode_arms, encode_clusters
from ite_core.study.setup import Setup
from ite_core.tables.cells import Label, normalise_label, parse_numbers
from ite_core.tables.headers import find_columns, find_optional_column
from ite_core.tables.kinds import MAX_CATEGORIES

# Judgements; benchmarks/designs.py has studies on both sides of each.
# Whatever its name, a category is treated as sites if it has this many levels and they are small
# enough for the models' penalties to shrink them. Fewer patients per level suggest free text.
_MIN_SITE_COUNT, _SITE_SIZE_RANGE = 6, (3, 200)
# Smaller clusters are families or repeated rows, and many have a single arm at random.
_MIN_SITE_SIZE = 5
# A trial's allocation is assumed equal across sites, unless a test rejects that at this level.
_SIGNIFICANCE_LEVEL = 0.01


@record("design")
class Design:
    """The names of the columns that have a special role in the design."""

    sites: tuple[str, ...] = ()  # patients are compared within these
    numeric_sites: tuple[str, ...] = ()  # numeric site codes, which are encoded as categories
    # Covariates that are not used as predictors:
    high_cardinality: tuple[str, ...] = ()  # too many sites for one feature each
    cluster_assigned: tuple[str, ...] = ()  # sites that were a trial's units of randomisation
    trials: tuple[str, ...] = ()  # the trial column, since a new patient is in none of the trials
    # Only in studies stored by format version 2. `check_design` refuses such covariates.
    separating: tuple[str, ...] = ()  # separate a trial's arms, so cannot precede randomisation
    post_treatment: tuple[str, ...] = ()  # missing for nearly all with the bad outcome

    @property
    def excluded_covariates(self) -> tuple[str, ...]:
        current_names = self.high_cardinality + self.cluster_assigned + self.trials
        return current_names + self.separating + self.post_treatment

    def select_predictors(self, setup: Setup) -> Setup:
        """Return `setup` with only the predictors as covariates, for fitting the schema."""
        predictor_names = tuple(
            name for name in setup.covariates if name not in self.excluded_covariates
        )
        if not predictor_names:
            raise InputError(
                f"{self.excluded_covariates[0]!r} names a site, so it "
                "cannot predict for a new patient. Add a covariate that describes them beforehand."
            )
        types = setup.types | dict.fromkeys(self.numeric_sites, "category")
        return replace(setup, covariates=predictor_names, types=types)


def infer_design(table: pd.DataFrame, setup: Setup, arms: Sequence[Label]) -> tuple[Design, Setup]:
    """Return the design, and `setup` with a cluster if a trial randomised whole sites."""
    arm = encode_arms(find_columns(table, [setup.treatment])[0], arms)
    columns = dict(zip(setup.covariates, find_columns(table, setup.covariates), strict=True))
    unvouched_names = [name for name in columns if not setup.is_vouched(name)]
    kinds = {
        name: infer_covariate_kind(name, columns[name], setup.types.get(name)) for name in columns
    }
    numeric_sites = tuple(
        name
        for name in unvouched_names
        if kinds[name] == "number" and _is_numeric_site_column(name, columns[name], setup)
    )
    kinds |= dict.fromkeys(numeric_sites, "category")
    categories = {
        name: encode_sites(columns[name]) for name in columns if kinds[name] == "category"
    }
    groups = {
        name: sites for name, sites in categories.items() if _is_site_column(name, sites, setup)
    }
    cluster_assigned = tuple(
        name
        for name in unvouched_names
        if name in groups and _is_sample_of_clusters(arm, groups[name])
    )
    setup = _add_cluster(setup, {name: groups[name] for name in cluster_assigned})
    clusters = encode_clusters(table, setup.cluster)
    assignment = Assignment(arm, get_assignment_units(arm, clusters))
    if setup.cluster and compute_weighted_group_size(clusters) >= _MIN_SITE_SIZE:
        groups.setdefault(setup.cluster, clusters)
    strata = _read_strata(table, setup)
    if _is_cluster_randomised(arm, clusters, strata, setup):
        # The cluster and the period together determine the arm, so whole clusters are compared
        # within periods, as they were randomised.
        cluster_name = _get_covariate_name(setup.cluster or "", setup)
        if cluster_name in columns and cluster_name not in cluster_assigned:
            cluster_assigned += (cluster_name,)
        sites = tuple(strata)
    else:
        confounders = [name for name in groups if _may_confound(groups[name], assignment, setup)]
        sites = tuple(dict.fromkeys([*strata, *confounders]))
    high_cardinality = tuple(
        name
        for name in columns
        if name in groups and name not in cluster_assigned and kinds[name] == "category"
        if columns[name].nunique() > MAX_CATEGORIES
    )
    trials = tuple(
        name for name in columns if setup.trial and name == _get_covariate_name(setup.trial, setup)
    )
    return Design(sites, numeric_sites, high_cardinality, cluster_assigned, trials), setup


def _read_strata(table: pd.DataFrame, setup: Setup) -> dict[str, Integers]:
    """Return the labels of the declared strata. A new cohort's `table` may lack any of them."""
    return {
        _get_covariate_name(name, setup): encode_sites(column)
        for name in setup.stratum_columns
        if (column := find_optional_column(table, name)) is not None
    }


def _get_covariate_name(name: str, setup: Setup) -> str:
    """Return `name` as `setup.covariates` spells it, or unchanged if it is not a covariate."""
    spellings = {normalise_label(covariate): covariate for covariate in setup.covariates}
    return spellings.get(normalise_label(name), name)


def _is_cluster_randomised(
    arm: Integers, clusters: Integers, strata: dict[str, Integers], setup: Setup
) -> bool:
    return bool(strata and setup.cluster and setup.randomised) and is_assigned_by_cell(
        arm, clusters, combine_groups(np.column_stack([*strata.values()]))
    )


def _is_named_as_site(name: str, setup: Setup) -> bool:
    return is_site_name(name) or normalise_label(name) == normalise_label(setup.cluster or "")


def _is_numeric_site_column(name: str, column: pd.Series, setup: Setup) -> bool:
    if name in setup.types or not _is_named_as_site(name, setup):
        return False
    numbers = parse_numbers(column)[0].dropna()
    return bool(2 < numbers.nunique() <= len(column) / 2 and (numbers % 1 == 0).all())


def _is_site_column(name: str, labels: Integers, setup: Setup) -> bool:
    count = labels.max() + 1
    if _is_named_as_site(name, setup):
        return bool(1 < count <= len(labels) / 2)
    return bool(
        count >= _MIN_SITE_COUNT
        and _SITE_SIZE_RANGE[0] <= len(labels) / count < _SITE_SIZE_RANGE[1]
    )


def _is_sample_of_clusters(arm: Integers, sites: Integers) -> bool:
    """Return whether `sites` were assigned whole, with more than one site in each arm.

    An arm with a single label, such as a dose of none, is not a sample of sites.
    """
    return is_cluster_assigned(arm, sites) and bool(
        (count_arms_by_site(arm, sites) > 0).sum(axis=0).min() > 1
    )


def _add_cluster(setup: Setup, cluster_assigned: dict[str, Integers]) -> Setup:
    if not cluster_assigned:
        return setup
    name = min(cluster_assigned, key=lambda name: (cluster_assigned[name].max(), name))
    if not setup.randomised:
        raise InputError(
            f"Patients who share {name!r} had the same arm, so its effect cannot be told from the "
            "treatment's. To compare whole sites, name it as the cluster and remove it from the "
            "covariates; the others must then hold whatever else differs between the sites."
        )
    return replace(setup, cluster=setup.cluster or name)


def _may_confound(sites: Integers, assignment: Assignment, setup: Setup) -> bool:
    """Return whether arms can be compared within `sites`, and `sites` may confound them."""
    if setup.allocation or is_cluster_assigned(assignment.arm, sites):
        return False
    if not setup.randomised:
        return True
    # Pearson's test of independence, with one row for each unit that was randomised.
    _, rows = np.unique(assignment.units, return_index=True)
    counts = count_arms_by_site(assignment.arm[rows], sites[rows])
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(rows)
    degrees_of_freedom = (len(counts) - 1) * (counts.shape[1] - 1)
    return bool(
        chdtrc(degrees_of_freedom, ((counts - expected) ** 2 / expected).sum())
        < _SIGNIFICANCE_LEVEL
    )
