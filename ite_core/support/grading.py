"""Grade the study's support for each patient, on the original covariates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core._util.sampling import subsample_rows
from ite_core.aipw import NO_OVERLAP_THRESHOLD, WEAK_OVERLAP_THRESHOLD
from ite_core.inference.overlap import find_cut_offs, mark_beyond_cut_offs
from ite_core.inference.propensity import PropensityModel
from ite_core.inference.scores import Scores
from ite_core.inference.unfollowed import Region
from ite_core.privacy.ranges import estimate_range
from ite_core.storage.records import record
from ite_core.study.blueprint import Blueprint
from ite_core.study.schema import Covariate, EncodedCovariates, Schema
from ite_core.study.study import Study
from ite_core.support import covariate_summary
from ite_core.support.invalid_values import (
    flag_impossible_values,
    format_expected_values,
    has_unit_mismatch,
)
from ite_core.support.strata import Strata, fit_strata

SOLID, THIN, NONE = 0, 1, 2


@record("support-rules")
class SupportRules:
    """Support thresholds, stored with a model so that a later release cannot change its grades.

    They are judgements, not fitted values: benchmarks/refusals.py shows how many they refuse.
    """

    interval_multipliers: tuple[float, float, float] = (1.0, 1.25, 2.5)  # of an interval, by grade
    no_overlap: float = NO_OVERLAP_THRESHOLD
    thin_overlap: float = WEAK_OVERLAP_THRESHOLD
    min_similar_patients: int = 3
    max_study_distance: float = 0.8  # standard deviations beyond the study's values
    max_arm_distance: float = 1.6  # and beyond an arm's
    max_distance_ratio: float = (
        2.0  # times the squared distance of the study's most unusual patients
    )
    max_single_arm_grade: int = NONE  # the grade of a reason that concerns one arm alone
    hides_rare_labels: bool = True


class SupportReason(NamedTuple):
    """A reason for a support grade. `code` is for programs, and `text` is for display."""

    code: str
    grade: int
    text: str
    arm: int | None = None  # None for every arm
    covariate: str | None = None


_MaskedReason = tuple[
    Flags, SupportReason
]  # a mask of patients, and the reason that applies to them


@dataclass(frozen=True)
class SupportGrades:
    """Each patient's support grades, counts of similar patients and reasons."""

    grades: Integers  # (patients, arms): SOLID, THIN or NONE
    similar_counts: Integers  # (patients, arms)
    reasons: list[tuple[SupportReason, ...]]  # by patient

    @property
    def contrast_grades(self) -> Integers:
        """The worse of each arm's grade and the comparator's, (patients, arms − 1)."""
        return np.maximum(self.grades[:, 1:], self.grades[:, :1])

    @cached_property
    def notes(self) -> list[str]:
        return [
            " ".join([reason.text for reason in patient_reasons])
            for patient_reasons in self.reasons
        ]


@record("support")
class Support:
    propensity: PropensityModel
    arm_order: Integers  # each arm's position in the propensity model
    arm_proportions: Floats  # (arms,)
    arm_summaries: tuple[Floats, ...]  # by covariate: each arm's observed range or level counts
    cut_offs: Floats
    whitening: Floats  # of the numeric covariates, for distance from the study's centre
    max_squared_distance: float
    max_missing_count: int
    strata: Strata
    rules: SupportRules
    unfollowed: tuple[Region, ...] = ()  # where almost no patient was followed to the horizon

    def grade_patients(
        self, blueprint: Blueprint, coded: EncodedCovariates, features: Floats, expected: Floats
    ) -> SupportGrades:
        schema, arms = blueprint.schema, [str(arm) for arm in blueprint.arms]
        overlap = self.propensity.predict(features)[:, self.arm_order] / self.arm_proportions
        similar_counts = self.strata.count_similar(
            overlap, expected[..., blueprint.targets.main.index]
        )
        grades = np.zeros(overlap.shape, dtype=int)
        reasons: list[tuple[SupportReason, ...]] = [()] * len(grades)

        def record_reason(mask: Flags, reason: SupportReason) -> None:
            if mask.any():
                rows = np.flatnonzero(mask)
                if reason.arm is not None:
                    reason = reason._replace(
                        grade=min(reason.grade, self.rules.max_single_arm_grade)
                    )
                arm_selector = slice(None) if reason.arm is None else reason.arm
                grades[rows, arm_selector] = np.maximum(grades[rows, arm_selector], reason.grade)
                for row in rows.tolist():
                    reasons[row] += (reason,)

        for covariate_index, (covariate, arm_summary) in enumerate(
            zip(schema.covariates, self.arm_summaries, strict=True)
        ):
            check_values = self._check_categorical if covariate.levels else self._check_numeric
            for mask, reason in chain(
                self._check_cell(covariate, coded, covariate_index),
                check_values(covariate, arms, arm_summary, coded.codes[:, covariate_index]),
            ):
                record_reason(mask, reason._replace(covariate=covariate.name))
        for region in self.unfollowed:
            record_reason(region.contains(coded.codes), _describe_unfollowed(region, schema))
        # Multivariate reasons are redundant for a patient whom a single value has excluded.
        has_supported_arm = grades.min(axis=1) < NONE
        for mask, reason in self._check_multivariate(
            schema, arms, coded.codes, overlap, similar_counts
        ):
            record_reason(mask & has_supported_arm, reason)
        return SupportGrades(grades, similar_counts * has_supported_arm[:, None], reasons)

    def get_interval_multipliers(self, grades: SupportGrades) -> Floats:
        """Return each interval's width multiplier, shaped (patients, arms − 1)."""
        return np.array(self.rules.interval_multipliers)[grades.contrast_grades]

    def get_missing_limit(self, covariate_count: int) -> int:
        """Return the limit on missing covariates: half, or the study's level, but never all."""
        return min(max(self.max_missing_count, covariate_count // 2), covariate_count - 1)

    def _check_multivariate(
        self,
        schema: Schema,
        arms: Sequence[str],
        codes: Floats,
        overlap: Floats,
        similar_counts: Integers,
    ) -> Iterator[_MaskedReason]:
        rules, missing_counts = self.rules, np.isnan(codes).sum(axis=1)
        has_too_many_missing = missing_counts > self.get_missing_limit(codes.shape[1])
        yield (
            has_too_many_missing,
            SupportReason("too-many-unknown", NONE, "Too many values are unknown."),
        )
        distance = (
            (covariate_summary.standardise_numeric(schema, codes) @ self.whitening) ** 2
        ).sum(axis=1)
        text = "No one in the study has a combination of values like this."
        yield (
            distance > rules.max_distance_ratio * self.max_squared_distance,
            SupportReason("combination", NONE, text),
        )
        is_excluded = (
            (overlap < rules.no_overlap)
            | (similar_counts == 0)
            | mark_beyond_cut_offs(self.cut_offs, codes)
        )
        is_thin = (
            (overlap < rules.thin_overlap) | (similar_counts < rules.min_similar_patients)
        ) & ~is_excluded
        for arm, name in enumerate(arms):
            text = f"Almost no comparable patients received {name}."
            yield is_excluded[:, arm], SupportReason("no-overlap", NONE, text, arm)
            text = f"Few comparable patients received {name}, so the interval is wider."
            yield is_thin[:, arm], SupportReason("thin-overlap", THIN, text, arm)

    def _check_cell(
        self, covariate: Covariate, coded: EncodedCovariates, covariate_index: int
    ) -> Iterator[_MaskedReason]:
        label, is_missing = covariate.label, np.isnan(coded.codes[:, covariate_index])
        is_unreadable, is_range = (
            coded.is_unreadable[:, covariate_index],
            coded.is_range[:, covariate_index],
        )
        text = f"{label} is not a number."
        if covariate.levels:
            rare = ", or has in under ten patients" if self.rules.hides_rare_labels else ""
            text = f"{label} is a category that the study does not have{rare}."
        yield is_unreadable, SupportReason("unreadable", NONE, text)
        text = f"{label} is missing and was imputed."
        yield is_missing & ~is_unreadable & ~is_range, SupportReason("imputed", SOLID, text)
        text = f"{label} is given as a range too wide to use, and was imputed."
        yield is_missing & is_range, SupportReason("imputed", SOLID, text)
        text = f"{label} is given as a range, and its middle or its one bound was used."
        yield ~is_missing & is_range, SupportReason("range", THIN, text)

    def _check_categorical(
        self, covariate: Covariate, arms: Sequence[str], arm_summary: Floats, codes: Floats
    ) -> Iterator[_MaskedReason]:
        label = covariate.label
        for arm, level in np.argwhere(arm_summary < self.rules.min_similar_patients).tolist():
            grade, subject = (
                (THIN, "Very few patients") if arm_summary[arm, level] else (NONE, "No one")
            )
            text = f"{subject} with {label} {covariate.levels[level]} received {arms[arm]}."
            yield codes == level, SupportReason("rare-category", grade, text, arm)
        if covariate.has_pooled_level:
            text = f"{label} is taken for one of the study's rare labels: check its spelling."
            yield codes == len(covariate.levels) - 1, SupportReason("rare-category", THIN, text)

    def _check_numeric(
        self, covariate: Covariate, arms: Sequence[str], arm_summary: Floats, codes: Floats
    ) -> Iterator[_MaskedReason]:
        rules, label, span = self.rules, covariate.label, covariate.range_text
        remedy = f"Check the unit: expected {format_expected_values(covariate)}."
        if has_unit_mismatch(covariate, codes):
            text = f"{label} seems to be in another unit or coding throughout this file. {remedy}"
            yield ~np.isnan(codes), SupportReason("other-unit", NONE, text)
            return
        arm_distance = (
            np.maximum(arm_summary[:, :1] - codes, codes - arm_summary[:, 1:]) / covariate.scale
        )
        study_distance = np.maximum(covariate.low - codes, codes - covariate.high) / covariate.scale
        is_far, is_impossible = (
            study_distance > rules.max_study_distance,
            flag_impossible_values(covariate, codes),
        )
        yield (
            is_far,
            SupportReason(
                "out-of-range", NONE, f"{label} is far out of the study's range, {span}."
            ),
        )
        text = f"{label} is unlike any value in the study, and may be wrong. {remedy}"
        yield is_impossible & ~is_far, SupportReason("impossible", NONE, text)
        is_far |= is_impossible
        text = f"{label} is just out of the study's range, {span}."
        yield (study_distance > 0) & ~is_far, SupportReason("out-of-range", THIN, text)
        for arm, name in enumerate(arms):
            # A small arm has a short range by chance alone, so it is allowed a wider gap.
            is_far_for_arm = (arm_distance[arm] > rules.max_arm_distance) & ~is_far
            text = f"No one with {label} like this received {name}."
            yield is_far_for_arm, SupportReason("out-of-arm-range", NONE, text, arm)
            text = f"{label} is beyond the values of those who received {name}."
            yield (
                (arm_distance[arm] > rules.max_study_distance) & ~is_far_for_arm & ~is_far,
                SupportReason("out-of-arm-range", THIN, text, arm),
            )


def _describe_unfollowed(region: Region, schema: Schema) -> SupportReason:
    covariates = [schema.covariates[index] for index in region.covariates]
    labels = " and ".join(covariate.label for covariate in covariates)
    text = f"Almost no patients with {labels} like this were followed for long enough."
    return SupportReason("short-follow-up", NONE, text, covariate=covariates[0].name)


def fit_support(
    study: Study,
    scores: Scores,
    propensity: PropensityModel,
    order: Integers,
    seed: int,
    unfollowed: tuple[Region, ...] = (),
) -> Support:
    schema = study.schema
    arm_summary = tuple(
        covariate_summary.summarise_by_arm(covariate, codes, study.arm)
        for covariate, codes in zip(schema.covariates, study.codes.T, strict=True)
    )
    sampled_rows = subsample_rows(np.arange(len(study)), 100_000, seed)
    standardised = covariate_summary.standardise_numeric(schema, study.codes[sampled_rows])
    whitening = covariate_summary.fit_whitening(standardised)
    _, max_distance = estimate_range(((standardised @ whitening) ** 2).sum(axis=1))
    expected = scores.predictions[..., study.targets.main.index]
    # In a trial every arm has positive probability for everyone, whatever the sample contains.
    trial_rules = SupportRules(no_overlap=0, max_single_arm_grade=THIN)
    return Support(
        propensity,
        order,
        study.arm_proportions,
        arm_summary,
        covariate_summary.round_cut_offs(find_cut_offs(study), schema),
        whitening,
        max_distance,
        int(np.quantile(np.isnan(study.codes).sum(axis=1), 0.99)),
        fit_strata(scores.propensity / study.arm_proportions, expected, study.arm, seed),
        trial_rules if study.setup.randomised else SupportRules(),
        unfollowed,
    )
