"""Hyperparameter search over an estimator's `SPACE`, scored on observed outcomes only."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from math import prod
from typing import Any

import numpy as np

from ite_core._util.arrays import Floats
from ite_core._util.progress import Progress, ProgressUpdate, ignore_progress
from ite_core._util.sampling import check_seed
from ite_core.benchmark.trial_losses import EffectLoss, FactualLoss, TrialLoss, ValidationLoss
from ite_core.errors import InputError, check_integer
from ite_core.estimators.contract import TrainingDivergedError
from ite_core.estimators.registry import create_estimator, get_estimator_class
from ite_core.inference.cross_fitting import fit_nuisances
from ite_core.sampling.design import SamplingDesign
from ite_core.sampling.estimate import Z_95, Estimate
from ite_core.study.study import Study

_LOSSES = {
    "effect": EffectLoss,
    "careful": FactualLoss,
    "review": ValidationLoss,
    "thesis": ValidationLoss,
}
PROTOCOLS = tuple(_LOSSES)
DEFAULT_TRIAL_COUNT = 12
THESIS_GRID = {"balance": [1e8, 1e5, 1e2], "learning_rate": [0.1, 0.01]}

_MAX_TRIALS = 1000
# Standard errors by which a trial must beat the defaults. For `effect`, 0 outperformed 1 on 26
# tuning draws; benchmarks/tuning_gain.py evaluates it on other draws.
_MIN_GAIN_STANDARD_ERRORS = {"effect": 0.0, "careful": Z_95}
# Set by hand, to suit a dozen trials.
_TRIALS_PER_ARCHITECTURE_TRIAL = 6
_STEPS_PER_RANGE = 4
_LONG_TRIAL_MULTIPLIER = 3

Settings = dict[str, Any]


@dataclass(frozen=True)
class TuningResult:
    """The result of `tune`.

    Attributes
    ----------
    settings : dict
        The selected settings, to pass to `fit`.
    trials : list of dict
        Each trial's `settings` and `loss`. The loss is None if the trial diverged.
    chosen : int
        The index of the selected trial.
    gain : Estimate or None
        The defaults' loss minus the best trial's, paired by patient, with its 95% interval. It is
        biased upwards by selection. None for `review` and `thesis`, or if the defaults diverged.
    """

    settings: Settings
    trials: list[dict[str, Any]]
    chosen: int
    gain: Estimate | None = None


def get_search_space(
    estimator: str, protocol: str, trial_count: int, fixed: Mapping[str, Any]
) -> Settings:
    """Return the tunable settings, each a list of choices or a log-uniform (low, high) range."""
    if protocol not in PROTOCOLS:
        raise InputError(f"There is no protocol {protocol!r}. Choose from {', '.join(PROTOCOLS)}.")
    check_integer("number of trials", trial_count, 2, _MAX_TRIALS)
    space = getattr(get_estimator_class(estimator), "SPACE", {})
    if protocol == "effect":
        space = _select_ranges(space)
    if protocol == "thesis":
        space = THESIS_GRID if THESIS_GRID.keys() <= space.keys() else {}
    return {name: values for name, values in space.items() if name not in fixed}


def tune(
    studies: Study | Sequence[Study],
    estimator: str,
    protocol: str = "effect",
    trials: int = DEFAULT_TRIAL_COUNT,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    progress: Progress = ignore_progress,
) -> TuningResult:
    """Search for an estimator's settings on one study, or jointly on several.

    Parameters
    ----------
    studies : Study or sequence of Study
        The data on which trials are scored.
    estimator : str
        The name of an estimator that has a `SPACE`.
    protocol : {"effect", "careful", "review", "thesis"}, default "effect"
        The search strategy and its objective; see docs/benchmarks.md.
    trials : int, default 12
        The maximum number of trials, from 2 to 1,000. `thesis` always runs its whole grid.
    seed : int, default 0
        Seeds the folds, the training and the sampler.
    settings : mapping, optional
        Settings that are held fixed.
    progress : callable, optional
        Called with a `Step` at the start and after each trial.

    Returns
    -------
    TuningResult
        The selected settings and every trial's loss.

    Raises
    ------
    InputError
        If an argument is invalid, the search space is empty, or every trial diverges.
    """
    fixed, seed = dict(settings or {}), check_seed(seed)
    create_estimator(estimator, fixed)
    space = get_search_space(estimator, protocol, trials, fixed)
    if not space:
        raise InputError(f"{estimator} has nothing for the {protocol} search to tune. Just fit it.")
    if protocol == "thesis":
        trials = prod(map(len, space.values()))
    studies = [studies] if isinstance(studies, Study) else studies
    prepared = [fit_nuisances(study, seed) for study in studies]
    scorers = [
        _LOSSES[protocol](nuisance_fit.sample, nuisance_fit.folds, seed)
        for nuisance_fit in prepared
    ]
    search = _Search(estimator, scorers, trials, progress)
    progress(ProgressUpdate(f"Trial 1 of {trials}", 0.0))
    if protocol == "effect":
        _run_coordinate_search(search, space, fixed)
    else:
        _run_optuna_search(search, space, fixed, protocol, seed)
    selected_index, gain = search.get_best_index(), None
    if search.losses[selected_index] is None:
        raise InputError(f"Every trial of {estimator} diverged. Try another estimator.")
    if protocol in _MIN_GAIN_STANDARD_ERRORS and search.losses[0] is not None:
        sampling_design = SamplingDesign.concatenate([study.sampling_design for study in studies])
        gain = sampling_design.estimate_mean(search.losses[0] - search.losses[selected_index])
        standard_error = (gain.estimate - gain.low) / Z_95
        selected_index = (
            selected_index
            if gain.estimate > _MIN_GAIN_STANDARD_ERRORS[protocol] * standard_error
            else 0
        )
    history = [
        {"settings": trial_settings, "loss": loss if np.isfinite(loss) else None}
        for trial_settings, loss in zip(search.trial_settings, search.mean_losses, strict=True)
    ]
    return TuningResult(search.trial_settings[selected_index], history, selected_index, gain)


@dataclass
class _Search:
    estimator: str
    scorers: Sequence[TrialLoss]  # one for each study
    trial_count: int
    progress: Progress
    trial_settings: list[Settings] = field(default_factory=list)
    losses: list[Any] = field(default_factory=list)  # by trial, then patient; None if diverged
    mean_losses: list[float] = field(default_factory=list)

    def run_trial(self, settings: Settings) -> float:
        losses = self._compute_losses(settings)
        mean = np.inf if losses is None else float(losses.mean())
        self.trial_settings.append(settings)
        self.losses.append(losses)
        self.mean_losses.append(mean)
        completed_count = len(self.trial_settings)
        result = (
            "diverged" if losses is None else f"loss {mean:.4g}, best {min(self.mean_losses):.4g}"
        )
        curve = {"Loss of each trial": [loss for loss in self.mean_losses if np.isfinite(loss)]}
        self.progress(
            ProgressUpdate(
                f"Trial {completed_count} of {self.trial_count}: {result}",
                completed_count / self.trial_count,
                curve,
            )
        )
        return mean

    def get_best_index(self) -> int:
        return int(np.argmin(self.mean_losses))

    def _compute_losses(self, settings: Settings) -> Floats | None:
        estimator = create_estimator(self.estimator, settings)
        try:
            losses = np.concatenate([scorer(estimator) for scorer in self.scorers])
        except TrainingDivergedError:
            return None
        return losses if np.isfinite(losses).all() else None


def _select_ranges(space: Settings) -> Settings:
    """Return the continuous settings. They share a compiled loop, unlike architectures."""
    return {name: values for name, values in space.items() if isinstance(values, tuple)}


def _run_coordinate_search(search: _Search, ranges: Settings, fixed: Settings) -> None:
    """Run coordinate search from the defaults: scale each setting up, else down, if loss falls.

    Most of the space is worse than the defaults, so a dozen random trials seldom beat them. If
    neither direction helps, the setting's log step is halved. The last trial trains for longer.
    """
    defaults = vars(create_estimator(search.estimator, fixed))
    has_long_trial = "steps" in defaults.keys() - fixed.keys() and search.trial_count > 2
    search.run_trial(fixed)

    def try_step(name: str, factor: float) -> bool:
        best_index, (low, high) = search.get_best_index(), ranges[name]
        current = (defaults | search.trial_settings[best_index])[name]
        proposed = float(f"{np.clip(current * factor, low, high):.3g}")
        if proposed == current or len(search.trial_settings) + has_long_trial >= search.trial_count:
            return False
        return (
            search.run_trial(search.trial_settings[best_index] | {name: proposed})
            < search.mean_losses[best_index]
        )

    step_factors = {
        name: (high / low) ** (1 / _STEPS_PER_RANGE) for name, (low, high) in ranges.items()
    }
    for _, name in product(range(search.trial_count), ranges):
        if not try_step(name, step_factor := step_factors[name]):
            step_factors[name] = (
                1 / step_factor if try_step(name, 1 / step_factor) else step_factor**0.5
            )
    if has_long_trial:
        search.run_trial(
            search.trial_settings[search.get_best_index()]
            | {"steps": _LONG_TRIAL_MULTIPLIER * defaults["steps"]}
        )


def _run_optuna_search(
    search: _Search, space: Settings, fixed: Settings, protocol: str, seed: int
) -> None:
    import optuna
    from optuna.samplers import GridSampler, RandomSampler, TPESampler

    def run_sampler(sampler: Any, space: Settings, trial_count: int, base: Settings) -> None:
        def objective(trial: optuna.Trial) -> float:
            suggested = {
                name: trial.suggest_float(name, *values, log=True)
                if isinstance(values, tuple)
                else trial.suggest_categorical(name, values)
                for name, values in space.items()
            }
            return search.run_trial(base | suggested)

        optuna.create_study(sampler=sampler).optimize(objective, trial_count)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    trial_count = search.trial_count
    if protocol == "careful":
        ranges = _select_ranges(space)
        choices = {name: values for name, values in space.items() if name not in ranges}
        architecture_trial_count = (
            (trial_count // _TRIALS_PER_ARCHITECTURE_TRIAL if ranges else trial_count - 1)
            if choices
            else 0
        )
        search.run_trial(fixed)
        run_sampler(
            TPESampler(n_startup_trials=4, seed=seed),
            ranges,
            trial_count - 1 - architecture_trial_count,
            fixed,
        )
        run_sampler(
            RandomSampler(seed),
            choices,
            architecture_trial_count,
            search.trial_settings[search.get_best_index()],
        )
    else:
        sampler = RandomSampler(seed) if protocol == "review" else GridSampler(space, seed)
        run_sampler(sampler, space, trial_count, fixed)
