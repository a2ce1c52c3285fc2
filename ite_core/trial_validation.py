"""Leave-one-trial-out validation, also called internal-external cross-validation."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from itertools import product
from typing import Any

import numpy as np

from ite_core._util.progress import Progress, ProgressUpdate, ignore_progress
from ite_core.effects.trials.pooling import DIFFERENCE, TrialResults
from ite_core.errors import InputError
from ite_core.estimators.resolution import EstimatorLike
from ite_core.fitting import fit
from ite_core.inference.scores import compute_contrasts
from ite_core.model import Model
from ite_core.sampling.estimate import Estimate
from ite_core.study.checks.refusals.trials import MIN_TRIALS
from ite_core.study.study import Study
from ite_core.study.trials import list_trial_names


def validate_by_trial(
    study: Study,
    estimator: EstimatorLike = "auto",
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    progress: Progress = ignore_progress,
) -> list[dict[str, Any]]:
    """Refit without each trial in turn, and compare its predicted and observed average effects.

    Parameters
    ----------
    study
        A study with `trial`, and at least four trials.
    estimator, seed, settings, progress
        As for `fit`, which runs once for each trial.

    Returns
    -------
    list of dict
        One JSON-serialisable row per trial, target and non-comparator arm. `predicted` has the
        prediction interval for a new setting, and `agrees` is whether `observed` lies within the
        combined 95% margins of both.

    Raises
    ------
    InputError
        If `study` has too few trials, or cannot be fitted without one of them.
    """
    if (trials := study.trials) is None:
        raise InputError("This study has no trial column. Give trial= (--trial) when fitting.")
    if len(names := list_trial_names(study)) <= MIN_TRIALS:
        raise InputError(
            f"Leaving a trial out needs at least {MIN_TRIALS + 1} trials, and "
            f"{study.setup.trial!r} has {len(names)}."
        )
    # The observed effects do not depend on the estimator that is being validated.
    observed = fit(study, "constant", seed).evidence.trials
    assert observed
    rows: list[dict[str, Any]] = []
    for index, name in enumerate(names):
        progress(
            ProgressUpdate(f"Leaving out trial {index + 1} of {len(names)}", index / len(names))
        )
        try:
            training_study = Study.from_setup(
                study.table[trials != index], replace(study.setup, steps=())
            )
            model = fit(training_study, estimator, seed, settings)
        except InputError as error:
            raise InputError(
                f"The study cannot be fitted without trial {name!r}. {error}"
            ) from None
        rows += _compare_effects(model, study, observed, index)
    return rows


def _compare_effects(
    model: Model, study: Study, observed: TrialResults, index: int
) -> Iterator[dict[str, Any]]:
    assessment = model.assess(study.table[study.trials == index])
    assert model.evidence.new_setting
    means = assessment.expected.mean(axis=0)
    covariance = model.evidence.new_setting.predict_covariance(means[None])[0]
    for target, arm in product(study.targets, range(1, len(study.arms))):
        effect = observed.get_effect(arm, target, DIFFERENCE)
        assert effect
        # Arms other than the comparator can be in another order without this trial's rows.
        contrast_index = model.arms.index(study.arms[arm]) - 1
        predicted = Estimate.from_standard_error(
            compute_contrasts(means)[contrast_index, target.index],
            np.sqrt(covariance[contrast_index, target.index, target.index]),
        )
        actual = effect.by_trial[index]
        margin = np.hypot(actual.high - actual.estimate, predicted.high - predicted.estimate)
        yield {
            "trial": observed.names[index],
            "patients": len(assessment.ids),
            "patients_answered": int(assessment.supported[:, contrast_index].sum()),
            "arm": study.arms[arm],
            "target": target.name,
            "observed": asdict(actual),
            "predicted": asdict(predicted),
            "agrees": bool(abs(actual.estimate - predicted.estimate) <= margin),
        }
