"""A study's encoding, fitted once and applied to any table, as in tidymodels' hardhat."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core.outcomes.censored import TimeToEvent
from ite_core.outcomes.survival.follow_up import FollowUp, Timeline, discretise_follow_up
from ite_core.outcomes.survival.product_limit import compute_ipcw_weights
from ite_core.outcomes.target import Target, Targets
from ite_core.sampling.design import SamplingDesign
from ite_core.storage.records import record
from ite_core.study import roles
from ite_core.study.design.design import Design
from ite_core.study.design.sites import encode_sites, get_assignment_units
from ite_core.study.design.strata import combine_groups, is_assigned_by_cell, should_combine
from ite_core.study.landmark import LandmarkCounts, apply_landmark
from ite_core.study.sample_weights import read_sample_weights
from ite_core.study.schema import Schema
from ite_core.study.setup import Setup
from ite_core.study.values.code_detection import blank_declared_codes
from ite_core.tables.cells import Label, is_blank, normalise_label
from ite_core.tables.headers import find_columns, find_optional_column


@record("blueprint")
class Blueprint:
    """The fitted encoding of a study: its set-up, arms, covariates, targets and design."""

    setup: Setup
    arms: tuple[Label, ...]  # the arm labels, the comparator first
    schema: Schema
    targets: Targets
    design: Design = Design()
    rules_version: int = 1  # of `PreparationRules`; 1 in a study stored by format version 2

    def apply(self, table: pd.DataFrame) -> Cohort:
        """Encode `table`. Nothing is fitted, so an absent arm or level changes no code."""
        return Cohort(self, table)


class BlueprintMixin:
    """Shortcuts to the fields of `blueprint`, for a cohort, a study or a model."""

    blueprint: Blueprint

    @property
    def setup(self) -> Setup:
        return self.blueprint.setup

    @property
    def arms(self) -> list[Label]:
        return list(self.blueprint.arms)

    @property
    def arm_names(self) -> list[str]:
        return [str(arm) for arm in self.arms]

    @property
    def schema(self) -> Schema:
        return self.blueprint.schema

    @property
    def targets(self) -> Targets:
        return self.blueprint.targets


class Cohort(BlueprintMixin):
    """A table encoded by a blueprint.

    Rows with no arm or a sampling weight of 0 are excluded from every attribute except `source`.

    Attributes
    ----------
    source : DataFrame
        The whole table.
    table : DataFrame
        The rows that have an arm, with missing-value codes blanked.
    no_arm_count : int
        The number of excluded rows, apart from wholly empty ones.
    zero_weight_count : int
        The number of rows that have an arm and a sampling weight of 0.
    landmark_counts : LandmarkCounts
        The numbers of patients whom a landmark excluded, and moved to the comparator.
    ids : Index
        The patients' identifiers, or else the table's index.
    arm : ndarray of shape (n_patients,)
        Each patient's index in `arms`.
    values : ndarray of shape (n_patients, n_targets)
        The observed targets: NaN if missing or censored, and 0 or 1 for a risk.
    codes : ndarray of shape (n_patients, n_covariates)
        The covariates, encoded by `schema`.
    sampling_design : SamplingDesign
        The clusters, strata and sampling weights, which every population average uses.
    """

    def __init__(self, blueprint: Blueprint, table: pd.DataFrame) -> None:
        self.blueprint, self.source, setup = blueprint, table, blueprint.setup
        table = blank_declared_codes(table, setup)
        has_arm = roles.has_arm(table, setup)
        non_blank_masks = [~is_blank(column).to_numpy() for _, column in table[~has_arm].items()]
        self.no_arm_count = int(np.any(non_blank_masks, axis=0).sum())
        table, self.landmark_counts = apply_landmark(table[has_arm], setup, self.arms)
        self.table: pd.DataFrame = table
        weights = read_sample_weights(self.table, setup)
        self.zero_weight_count = int((weights == 0).sum())
        if self.zero_weight_count:
            self.table, weights = self.table[weights > 0], weights[weights > 0]
        self.arm: Integers = roles.encode_arms(self.get_column(setup.treatment), self.arms)
        self.ids = roles.read_ids(self.table, setup.id)
        self.sampling_design = SamplingDesign.from_clusters(
            roles.encode_clusters(self.table, setup.cluster)
        )
        self.sampling_design = replace(self.sampling_design, weights=weights)
        self.values: Floats = self.targets.read_values(self.table)
        self.codes: Floats = self.schema.encode(self.table).codes

    def __len__(self) -> int:
        return len(self.table)

    def subset(self, rows: Integers, arms: Integers) -> Cohort:
        """Return the cohort of `rows`, with only `arms` and no known allocation."""
        subset, setup = Cohort.__new__(Cohort), replace(self.setup, allocation=None)
        subset.blueprint = replace(
            self.blueprint, setup=setup, arms=tuple(self.arms[arm] for arm in arms)
        )
        subset.source = subset.table = self.table.iloc[rows]
        subset.landmark_counts = LandmarkCounts()
        subset.no_arm_count, subset.arm = 0, np.searchsorted(arms, self.arm[rows])
        subset.ids, subset.values, subset.codes = (
            self.ids[rows],
            self.values[rows],
            self.codes[rows],
        )
        subset.zero_weight_count = 0
        subset.sampling_design = self.sampling_design.take(rows)
        return subset

    def get_column(self, name: str) -> pd.Series:
        return find_columns(self.table, [name])[0]

    @property
    def clusters(self) -> Integers:
        """Each patient's cluster index."""
        return self.sampling_design.clusters

    @property
    def sample_weights(self) -> Floats:
        """Each patient's sampling weight. They average 1, and are exactly 1 if they are equal."""
        return self.sampling_design.relative_weights

    @property
    def is_weighted(self) -> bool:
        """Whether the sampling weights differ between patients."""
        return bool(len(self) and np.ptp(self.sampling_design.weights))

    @property
    def arm_proportions(self) -> Floats:
        """The weighted proportion of patients in each arm."""
        return np.bincount(self.arm, self.sample_weights, len(self.arms)) / len(self)

    def encode_groups(self, names: Sequence[str]) -> Integers:
        """Return group indices, (n_patients, n_columns), for those of `names` in the table."""
        columns = (find_optional_column(self.table, name) for name in names)
        group_indices = [encode_sites(column) for column in columns if column is not None]
        return np.array(group_indices, dtype=int).reshape(len(group_indices), len(self)).T

    @cached_property
    def sites(self) -> Integers:
        """The groups within which patients are compared, as `encode_groups` returns them."""
        sites = self.encode_groups(self.blueprint.design.sites)
        if should_combine(self.strata, self.is_cluster_randomised_in_strata):
            return np.column_stack([sites, combine_groups(self.strata)])
        return sites

    @cached_property
    def strata(self) -> Integers:
        """The declared strata, as `encode_groups` returns them."""
        return self.encode_groups(self.setup.stratum_columns)

    @cached_property
    def is_cluster_randomised_in_strata(self) -> bool:
        """Whether each cluster was randomised to one arm in each stratum, as in a stepped wedge."""
        setup = self.setup
        return bool(self.strata.size and setup.cluster and setup.randomised) and (
            is_assigned_by_cell(self.arm, self.clusters, combine_groups(self.strata))
        )

    @cached_property
    def trials(self) -> Integers | None:
        """Each patient's trial index, or None if no trial column is declared and present."""
        indices = self.encode_groups([self.setup.trial] if self.setup.trial else [])
        return indices[:, 0] if indices.shape[1] else None

    @property
    def assignment_units(self) -> Integers:
        """Each patient's unit of assignment: the cluster, or else the patient."""
        if self.is_cluster_randomised_in_strata:
            return self.clusters
        return get_assignment_units(self.arm, self.clusters)

    @cached_property
    def has_delayed_entry(self) -> bool:
        """Whether any patient's declared entry time is after time 0."""
        measure = self.targets.main.time_to_event
        if not measure or not measure.entry:
            return False
        return measure.read_follow_up(self.table).entry is not None

    def read_follow_up(self, measure: TimeToEvent) -> FollowUp:
        """Return the follow-up of `measure`, with the sampling weights if they differ."""
        follow_up = measure.read_follow_up(self.table)
        return replace(follow_up, weights=self.sample_weights) if self.is_weighted else follow_up

    def build_timeline(self, measure: TimeToEvent) -> Timeline:
        return discretise_follow_up(self.read_follow_up(measure), measure.horizon)

    def find_censored(self, target: Target) -> Flags:
        """Return a mask of the patients whose `target` is unobserved because of censoring."""
        measure = target.censored_by
        return (
            self.build_timeline(measure).is_censored_early
            if measure
            else np.zeros(len(self), dtype=bool)
        )

    def find_censored_at_known_time(self, target: Target) -> Flags:
        """Return the mask of `find_censored`, without the patients whose time is blank."""
        is_censored = self.find_censored(target)
        if measure := target.censored_by:
            return is_censored & ~np.isnan(measure.read_follow_up(self.table).time)
        return is_censored

    def find_missing(self, target: Target) -> Flags:
        """Return a mask of the patients whose `target` is blank, and not censored at a time."""
        return np.isnan(self.values[:, target.index]) & ~self.find_censored_at_known_time(target)

    @cached_property
    def crude_means(self) -> Floats:
        """The unadjusted means, (n_arms, n_targets). They are Kaplan-Meier means if censored."""
        arm_masks = np.eye(len(self.arms), dtype=bool)[:, self.arm]
        weights = self.sample_weights[:, None] * ~np.isnan(self.values)
        for target in self.targets:
            if measure := target.censored_by:
                follow_up = self.read_follow_up(measure)
                weights[:, target.index] = ~np.isnan(self.values[:, target.index])
                for rows in arm_masks:
                    weights[rows, target.index] *= compute_ipcw_weights(
                        follow_up.take(rows), measure.horizon
                    )
        totals = arm_masks @ weights
        return arm_masks @ (weights * np.nan_to_num(self.values)) / np.where(totals, totals, np.nan)

    @cached_property
    def digest(self) -> str:
        """A SHA-256 of everything that a fit depends on, for cache keys and matching a model."""
        setup = self.setup
        labels: list[Sequence[Label]] = [self.arms, self.schema.names]
        labels += [covariate.levels for covariate in self.schema.covariates]
        probabilities = [round(probability, 9) for probability in (setup.allocation or {}).values()]
        design = [setup.better, bool(setup.randomised), probabilities]
        design += [(target.name, target.sign) for target in self.targets.secondary_outcomes]
        if setup.landmark is not None:
            design.append(("landmark", float(setup.landmark)))
        if setup.population != "all":
            design.append(("population", setup.population))
        hasher = hashlib.sha256(
            json.dumps([design, [[*map(normalise_label, names)] for names in labels]]).encode()
        )
        arrays = [self.codes, self.arm, self.values, self.clusters]
        arrays += [*self.encode_groups(self.blueprint.design.high_cardinality).T, *self.strata.T]
        for measure in filter(None, (target.time_to_event for target in self.targets)):
            follow_up = vars(measure.read_follow_up(self.table)).values()
            arrays += [array for array in follow_up if array is not None]
            arrays.append(np.array(measure.horizon))
        if self.is_weighted:  # in single precision, so that rescaling them changes no bit
            arrays.append(self.sampling_design.weights.astype(np.float32))
        if self.trials is not None:
            arrays.append(self.trials)
        for array in arrays:
            # Adding zero makes -0.0 and 0.0 the same bytes.
            hasher.update(np.nan_to_num(array + 0.0, nan=np.inf).tobytes())
        return hasher.hexdigest()
