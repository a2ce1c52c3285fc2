"""Fitting a model to a study."""

import hashlib
import json
from collections.abc import Mapping
from datetime import date
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ite_core._util.progress import Progress, ProgressUpdate, ignore_progress, scale_progress
from ite_core._util.sampling import check_seed
from ite_core.estimators.registry import ESTIMATORS
from ite_core.estimators.resolution import EstimatorLike, resolve_estimator
from ite_core.evidence.evidence import fit_evidence
from ite_core.explain.mixture import fit_mixture
from ite_core.inference.cross_fitting import fit_nuisances
from ite_core.inference.ensemble import Ensemble
from ite_core.model import Model
from ite_core.study.check import check_study
from ite_core.study.redaction import redact_blueprint
from ite_core.study.study import Study
from ite_core.study.values.step_inputs import compute_input_ranges


def fit(
    study: Study,
    estimator: EstimatorLike = "auto",
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    progress: Progress = ignore_progress,
) -> Model:
    """Cross-fit an estimator on five folds, and evaluate its effects on held-out patients.

    Parameters
    ----------
    study
        The patients, and the roles of their columns.
    estimator
        The name of a registered estimator, an object with the `Estimator` protocol, or a
        scikit-learn regressor. A regressor is cloned for each fold, target and arm, with every
        `random_state` derived from `seed`.
    seed
        The seed for fold assignment and training.
    settings
        Overrides of a registered estimator's default settings, by name.
    progress
        A callback that receives a `ProgressUpdate` as each stage starts.

    Returns
    -------
    Model
        The fitted model.

    Raises
    ------
    InputError
        If `estimator`, `seed` or `settings` is invalid, or the study cannot support a fit.
    """
    study, seed = study.apply_current_rules(), check_seed(seed)
    resolved = resolve_estimator(estimator, settings)
    # Folds run in separate threads, and one BLAS thread keeps results the same on any machine.
    with threadpool_limits(1, user_api="blas"):
        progress(ProgressUpdate("Modelling who received each arm", 0.0))
        nuisance_fit = fit_nuisances(study, seed)
        progress(ProgressUpdate("Training", 0.1))
        fitted = resolved.estimator.fit(
            nuisance_fit.training_sample,
            nuisance_fit.folds,
            seed,
            scale_progress(progress, 0.1, 0.9),
        )
        progress(ProgressUpdate("Validating on held-out patients", 0.9))
        ensemble = Ensemble(tuple(fitted.predictors), nuisance_fit.scaling)
        evidence = fit_evidence(
            study, nuisance_fit, ensemble, fitted.is_heterogeneous, seed, fitted.shrunk_fractions
        )
        mixture = fit_mixture(study.schema, study.codes, seed)
    progress(ProgressUpdate("Done", 1.0))
    means = evidence.averages.means.tolist()
    identity_inputs = (study.digest, resolved.name, resolved.settings, seed, means)
    return Model(
        hashlib.sha256(json.dumps(identity_inputs).encode()).hexdigest()[:12],
        date.today().isoformat(),
        resolved.name,
        resolved.settings,
        seed,
        fitted.details,
        study.digest,
        redact_blueprint(study),
        nuisance_fit.fold.astype(np.int8),
        ensemble,
        evidence,
        mixture,
        findings=tuple(finding.redact() for finding in check_study(study)),
        input_ranges=dict(compute_input_ranges(study.prepared, study.setup)),
    )


def list_comparison_fits(estimator: str, seed: int) -> list[tuple[str, int]]:
    """Return (estimator, seed) pairs to compare with a model: linear, boosting and other seeds."""
    other_estimators = [(name, seed) for name in ("linear", "boosting") if name != estimator]
    if estimator not in ESTIMATORS:  # an estimator object cannot be rebuilt from its name
        return other_estimators
    return other_estimators + [
        (estimator, other_seed) for other_seed in sorted({0, 1, 2} - {seed})[:2]
    ]
