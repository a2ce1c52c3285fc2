"""Treatment policies, each evaluated on patients that were not used to learn it."""

from dataclasses import dataclass

import numpy as np

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core._util.sampling import subsample_rows
from ite_core.decision.population.economics import Economics, Value
from ite_core.decision.population.patients import PolicyData
from ite_core.decision.population.rules import Rule, learn_rule, list_candidate_splits
from ite_core.sampling.design import SamplingDesign
from ite_core.sampling.estimate import Estimate

_MAX_TRAINING_ROWS = 30_000
_MIN_TARGETED_PROPORTION = (
    0.01  # a policy that departs from one arm for a smaller proportion counts as single-arm
)


@dataclass(frozen=True)
class Policy:
    allocation: Floats  # (patients, arms): each patient's probability of each arm
    sampling_design: SamplingDesign
    value: Value
    gains: tuple[Estimate, ...] = ()  # in the objective over each arm; targeted policies only
    best_arm: int = 0  # the single arm with the highest estimated objective

    @property
    def gain(self) -> Estimate | None:
        """The gain over `best_arm` for everyone."""
        return self.gains[self.best_arm] if self.gains else None

    @property
    def unbeaten_arms(self) -> list[int]:
        """The single arms over which the gain's interval is not above zero.

        Which arm is best is itself uncertain, so a claimed gain must hold against each of them.
        """
        return [arm for arm, gain in enumerate(self.gains) if gain.low <= 0]

    @property
    def shares(self) -> Floats:
        """The proportion of the population on each arm."""
        return self.sampling_design.compute_mean(self.allocation)


@dataclass(frozen=True)
class Targeting:
    rule: Rule  # fitted on all patients, and evaluated by refitting without each fold
    agreeing_fold_count: int  # the number of folds whose rule splits on the same covariates
    policy: Policy


def evaluate_current_practice(patients: PolicyData, economics: Economics) -> Policy:
    return Policy(
        patients.received,
        patients.sampling_design,
        patients.estimate_mean(patients.observed_arm_scores, economics.measure_weights),
    )


def fit_model_policy(patients: PolicyData, economics: Economics) -> Policy | None:
    """Return the policy of each patient's best predicted arm, or None if it is single-arm."""
    arms = (patients.predicted @ economics.measure_weights[-1]).argmax(axis=1)
    return _evaluate_if_targeted(arms, patients, economics)


def fit_risk_policy(patients: PolicyData, economics: Economics) -> Policy | None:
    """Return a policy that treats above a baseline risk, as in PATH (Kent et al. 2020).

    Each fold selects the arm and the threshold that maximise its own predicted objective.
    """
    sampling_weights = patients.sampling_design.relative_weights[:, None]
    objective = sampling_weights * (patients.predicted @ economics.measure_weights[-1])
    arms = np.zeros(len(patients), dtype=int)
    for rows in map(np.flatnonzero, patients.fold_masks):
        # Tied risks share a rank, so the result does not depend on row order.
        rank = np.unique(-patients.baseline[rows], return_inverse=True)[1]
        totals = np.array([np.bincount(rank, column).cumsum() for column in objective[rows].T])
        arm, last_rank = np.unravel_index(totals.argmax(), totals.shape)
        arms[rows[rank <= last_rank]] = arm
    return _evaluate_if_targeted(arms, patients, economics)


def fit_rule_policy(patients: PolicyData, economics: Economics) -> Targeting | None:
    """Return the best simple rule and its cross-validated policy.

    Return None if no weighted axis has established heterogeneity, or if the rule is single-arm,
    overall or within each fold.
    """
    weights = economics.measure_weights[-1]
    if not weights[patients.is_personalised].any():
        return None

    def subsample(rows: Flags) -> Integers:
        return subsample_rows(np.flatnonzero(rows), _MAX_TRAINING_ROWS, economics.seed)

    all_rows = np.ones(len(patients), dtype=bool)
    candidates = list_candidate_splits(patients.schema, patients.codes[subsample(all_rows)])

    def fit_rule(is_training: Flags) -> Rule:
        rows = subsample(is_training)
        scores = np.where(
            patients.is_personalised,
            patients.scores[rows],
            patients.sampling_design.take(is_training).compute_mean(patients.scores[is_training]),
        )
        sampling_weights = patients.sampling_design.take(rows).relative_weights[:, None]
        return learn_rule(candidates, patients.codes[rows], sampling_weights * (scores @ weights))

    rule, agreeing_count, arms = fit_rule(all_rows), 0, np.zeros(len(patients), dtype=int)
    if not rule.columns:
        return None
    for fold in patients.fold_masks:
        fold_rule = fit_rule(~fold)
        agreeing_count += fold_rule.columns == rule.columns
        arms[fold] = fold_rule.assign_arms(patients.codes[fold])
    policy = _evaluate_if_targeted(arms, patients, economics)
    return Targeting(rule, agreeing_count, policy) if policy else None


def _evaluate_if_targeted(
    arms: Integers, patients: PolicyData, economics: Economics
) -> Policy | None:
    """Return None if `arms` is nearly constant within each fold, even if the folds differ."""
    member_arms, members = arms[patients.members], patients.members
    modal_arm_count = sum(
        np.bincount(member_arms[fold[members]]).max(initial=0) for fold in patients.fold_masks
    )
    return (
        _evaluate_policy(arms, patients, economics)
        if modal_arm_count < (1 - _MIN_TARGETED_PROPORTION) * len(member_arms)
        else None
    )


def _evaluate_policy(arms: Integers, patients: PolicyData, economics: Economics) -> Policy:
    allocation, objective = np.eye(len(economics.prices))[arms], economics.measure_weights[-1:]
    gains = tuple(
        patients.estimate_value(allocation, objective, arm).objective
        for arm in range(allocation.shape[1])
    )
    value = patients.estimate_value(allocation, economics.measure_weights)
    return Policy(
        allocation, patients.sampling_design, value, gains, economics.find_best_arm(economics.wtp)
    )
