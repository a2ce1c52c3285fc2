"""Refusal of trials that cannot be pooled, and of pooled trials that are not declared."""

import numpy as np

from ite_core._util.arrays import Floats, Integers
from ite_core.errors import InputError
from ite_core.outcomes.family import Family, Skewed
from ite_core.outcomes.time_to_event import check_horizon
from ite_core.sampling.meta_analysis import pool_estimates
from ite_core.study.blueprint import Cohort
from ite_core.study.checks.refusals.errors import DesignError
from ite_core.study.checks.refusals.sample_size import MIN_ARM_SIZE
from ite_core.study.trials import list_trial_names
from ite_core.tables.cells import is_blank, normalise_label
from ite_core.tables.kinds import tokenise_name

MIN_TRIALS = 3

_TRIAL_TOKENS = frozenset({"trial", "study", "rct", "trialid", "studyid", "trialno", "studyno"})
_FILLER_TOKENS = frozenset({"id", "no", "nr", "num", "number", "code", "name", "source", "parent"})
_MAX_UNDECLARED_TRIALS = 200  # a column with more values identifies patients
# Judgements. Ignoring the trials is refused only if their effects differ at this level, and the
# random-effects standard error is at least this multiple of the common-effect one.
_SIGNIFICANCE_LEVEL, _MIN_STANDARD_ERROR_RATIO = 1e-3, 1.5


def check_trials(cohort: Cohort) -> None:
    """Raise InputError unless every declared trial can estimate every effect."""
    name, trials = cohort.setup.trial, cohort.trials
    if not name or trials is None:
        return
    if blank_count := int(is_blank(cohort.get_column(name)).sum()):
        raise InputError(
            f"The trial column {name!r} is blank for {blank_count:,} patients. Fill it in, or "
            "remove those rows."
        )
    labels = list_trial_names(cohort)
    if len(labels) < MIN_TRIALS:
        raise InputError(
            f"trial needs at least {MIN_TRIALS} trials to estimate the variance between them, and "
            f"{name!r} has {len(labels)}. Omit trial, and name {name!r} among the strata: the "
            "results then describe these trials only."
        )
    for index, label in enumerate(labels):
        try:
            _check_trial(cohort, np.flatnonzero(trials == index))
        except InputError as error:
            raise InputError(f"Trial {label!r} of {name!r} cannot be pooled. {error}") from None


def refuse_undeclared_trials(cohort: Cohort) -> None:
    """Raise DesignError if effects clearly differ by a column that is named as a trial's."""
    setup = cohort.setup
    if setup.trial or setup.cluster or not setup.randomised:
        return
    exempt_keys = set(map(normalise_label, [*setup.result_columns, *setup.strata, *setup.vouched]))
    for name in map(str, cohort.table.columns):
        tokens = tokenise_name(name) - _FILLER_TOKENS
        if not tokens or tokens - _TRIAL_TOKENS or normalise_label(name) in exempt_keys:
            continue
        trials = cohort.encode_groups([name])[:, 0]
        if trials.max() < _MAX_UNDECLARED_TRIALS and _has_heterogeneous_effects(cohort, trials):
            raise DesignError(
                name,
                f"The effect differs between the values of {name!r} by far more than chance "
                "allows. Analysed as one trial, the intervals would be too narrow, and "
                "differences between trials would be reported as differences between patients.",
                "it does not identify separate trials",
                {"trial": name},
            )


def _check_trial(cohort: Cohort, rows: Integers) -> None:
    for target in cohort.targets:
        is_known = ~cohort.find_missing(target)[rows]
        counts = np.bincount(cohort.arm[rows][is_known], minlength=len(cohort.arms))
        if counts.min() < MIN_ARM_SIZE:
            raise InputError(
                f"It has {counts.min()} patients on {cohort.arm_names[counts.argmin()]!r} with a "
                f"value for {target.measure.column!r}, and every trial needs {MIN_ARM_SIZE} on "
                "every arm. Remove that trial or that arm."
            )
        if measure := target.time_to_event:
            follow_up = measure.read_follow_up(cohort.table.iloc[rows])
            check_horizon(measure, follow_up, cohort.arm[rows], cohort.arms)


def _has_heterogeneous_effects(cohort: Cohort, trials: Integers) -> bool:
    """Return whether an arm's crude effect on the main outcome differs on each of its scales."""
    main, arm_count = cohort.targets.main, len(cohort.arms)
    means, variances = [], []
    for index in range(trials.max() + 1):
        trial = cohort.subset(np.flatnonzero(trials == index), np.arange(arm_count))
        values = trial.values[:, main.index]
        counts = np.bincount(trial.arm[~np.isnan(values)], minlength=arm_count).astype(float)
        if counts.min() >= MIN_ARM_SIZE:
            means.append(main.family.clip_means(trial.crude_means[:, main.index], counts))
            by_arm = [np.nanvar(values[trial.arm == arm], ddof=1) for arm in range(arm_count)]
            variances.append(by_arm / counts + main.family.compute_variance_floor(counts))
    if len(means) < MIN_TRIALS or not np.isfinite(means).all():
        return False
    is_relative = main.family.has_nonlinear_link and np.min(means) > 0
    scales = [Family(), Skewed()] if is_relative else [Family()]
    return any(
        all(
            _is_heterogeneous(np.array(means)[:, [arm, 0]], np.array(variances)[:, [arm, 0]], scale)
            for scale in scales
        )
        for arm in range(1, arm_count)
    )


def _is_heterogeneous(means: Floats, variances: Floats, scale: Family) -> bool:
    effect_variances = (variances / scale.compute_slope(means) ** 2).sum(axis=1).clip(1e-100)
    pooled = pool_estimates(scale.apply_link(means) @ [1, -1], effect_variances)
    variance_ratio = pooled.variance * (1 / effect_variances).sum()
    return pooled.p_value < _SIGNIFICANCE_LEVEL and variance_ratio >= _MIN_STANDARD_ERROR_RATIO**2
