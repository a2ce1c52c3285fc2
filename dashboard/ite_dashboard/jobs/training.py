"""Job functions that fit models in the worker process."""

from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

from ite_core._util.progress import Progress, ProgressUpdate, ignore_progress, scale_progress
from ite_core.errors import InputError
from ite_core.workspace.store import Workspace
from ite_dashboard.jobs.worker import describe_exception
from ite_dashboard.session.loading import format_model_name, read_study


def import_libraries() -> None:
    """Import the fitting libraries in an idle worker, since that takes longer than a small fit."""
    from ite_core.estimators.classical.boosters import select_backend
    from ite_core.estimators.neural.backend import has_xla

    for module in (
        "ite_core.fitting",
        "ite_core.estimators.auto",
        "ite_dashboard.jobs.job_manager",
    ):
        import_module(module)
    select_backend()
    has_xla()


def compile_networks(study_key: str) -> None:
    """Run one training step, to cache the compiled loop that the study's `auto` fit will use."""
    from ite_core.estimators.neural.cfmednet import CFMedNet
    from ite_core.inference.cross_fitting import fit_nuisances

    nuisance_fit = fit_nuisances(read_study(study_key), seed=0)
    CFMedNet(steps=1).fit(nuisance_fit.training_sample, nuisance_fit.folds, 0, ignore_progress)


def train_estimators(
    progress: Progress, study_key: str, estimators: list[str], seed: int
) -> dict[str, list[str]]:
    return _fit_and_save_models(
        progress, study_key, [(estimator, seed) for estimator in estimators]
    )


def train_alternative_models(
    progress: Progress, study_key: str, estimator: str, seed: int
) -> dict[str, list[str]]:
    from ite_core.fitting import list_comparison_fits

    return _fit_and_save_models(progress, study_key, list_comparison_fits(estimator, seed))


def run_trial_validation(
    progress: Progress,
    study_key: str,
    identity: str,
    estimator: str,
    seed: int,
    settings: dict[str, Any],
) -> dict[str, Any]:
    """Return the rows of `validate_by_trial`, with the `identity` of the model they describe."""
    from ite_core.trial_validation import validate_by_trial

    rows = validate_by_trial(read_study(study_key), estimator, seed, settings, progress)
    return {"model": identity, "rows": rows}


def _fit_and_save_models(
    progress: Progress, study_key: str, fits: list[tuple[str, int]]
) -> dict[str, list[str]]:
    """Fit and save a model for each (estimator, seed) in `fits`, continuing after a failure."""
    from ite_core.fitting import fit

    study, saved_ids, error_messages = read_study(study_key), [], []
    for index, (estimator, seed) in enumerate(fits):
        fit_progress = scale_progress(progress, index / len(fits), (index + 1) / len(fits))
        try:
            model = fit(
                study,
                estimator,
                seed,
                progress=partial(_report_estimator_step, fit_progress, estimator),
            )
            saved_ids.append(Workspace().save_model(model, format_model_name(model)).id)
        except InputError as error:
            error_messages.append(f"{estimator}: {error}")
        except Exception as error:
            error_messages.append(f"{estimator}: {describe_exception(error)}")
    return {"saved": saved_ids, "problems": error_messages}


def _report_estimator_step(progress: Progress, estimator: str, step: ProgressUpdate) -> None:
    progress(replace(step, stage=f"{estimator}: {step.stage}"))
