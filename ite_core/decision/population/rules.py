"""Policy trees of depth at most two, fitted by exhaustive search (Zhou, Athey and Wager 2023)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core.study.grouping import compute_rounded_quantiles, format_cut_point
from ite_core.study.schema import Covariate, Schema

_MIN_LEAF_PROPORTION = 0.05
_MIN_LEAF_SIZE = 20
_MAX_CANDIDATE_SPLITS = 150
_MAX_COMBINED_LEVELS = 5
# The minimum gain in mean reward for a split, in standard errors of an average effect.
_MIN_SPLIT_GAIN = 0.5


@dataclass(frozen=True)
class SplitCondition:
    """The test `value < limit`, or `value in levels` if categorical. A missing value fails it."""

    column: int
    limit: float = 0.0
    levels: tuple[int, ...] = ()

    def evaluate_rows(self, codes: Floats) -> Flags:
        values = codes[:, self.column]
        return np.isin(values, self.levels) if self.levels else values < self.limit

    def format_condition(self, schema: Schema, answer: bool) -> str:
        covariate = schema.covariates[self.column]
        limit = format_cut_point(self.limit, covariate.unit)
        names = [
            name for code, name in enumerate(covariate.levels) if (code in self.levels) == answer
        ]
        if covariate.is_indicator:
            names = ["0" if answer else "1"]
        elif not self.levels:
            names = [f"below {limit}" if answer else f"{limit} or more"]
        elif len(names) > _MAX_COMBINED_LEVELS:
            names = [f"not {covariate.levels[self.levels[0]]}"]
        missing_labels = ["unknown"] if covariate.missing_count and not answer else []
        return f"{covariate.label} is {' or '.join(names + missing_labels)}"


@dataclass(frozen=True)
class RuleLeaf:
    """A leaf: patients who meet every condition are assigned `arm`."""

    conditions: tuple[tuple[SplitCondition, bool], ...]
    arm: int


@dataclass(frozen=True)
class Rule:
    branches: tuple[RuleLeaf, ...]

    @property
    def columns(self) -> set[int]:
        return {
            split_test.column for branch in self.branches for split_test, _ in branch.conditions
        }

    def assign_arms(self, codes: Floats) -> Integers:
        arms = np.zeros(len(codes), dtype=int)
        for branch in self.branches:
            is_in_leaf = np.ones(len(codes), dtype=bool)
            for split_test, answer in branch.conditions:
                is_in_leaf &= split_test.evaluate_rows(codes) == answer
            arms[is_in_leaf] = branch.arm
        return arms

    def words(self, schema: Schema, arms: Sequence[str]) -> list[str]:
        """Describe the rule in plain language.

        Parameters
        ----------
        schema
            The model's covariate schema.
        arms
            The names of the arms.

        Returns
        -------
        list of str
            One sentence for each leaf.
        """

        def format_condition(branch: RuleLeaf) -> str:
            parts = [
                split_test.format_condition(schema, answer)
                for split_test, answer in branch.conditions
            ]
            return f"If {', and '.join(parts)}" if parts else "For everyone"

        return [f"{format_condition(branch)}: {arms[branch.arm]}." for branch in self.branches]


def list_candidate_splits(schema: Schema, codes: Floats) -> list[SplitCondition]:
    return [
        split_test
        for column, covariate in enumerate(schema.covariates)
        for split_test in _generate_splits(column, covariate, codes[:, column])
    ]


def _generate_splits(column: int, covariate: Covariate, codes: Floats) -> Iterator[SplitCondition]:
    if level_count := len(covariate.levels):
        for size in range(1, level_count // 2 + 1 if level_count <= _MAX_COMBINED_LEVELS else 2):
            yield from (
                SplitCondition(column, levels=levels)
                for levels in combinations(range(level_count), size)
            )
    else:
        quantiles = np.r_[0.05, 0.1:0.95:0.1, 0.95]
        yield from (
            SplitCondition(column, limit)
            for limit in compute_rounded_quantiles(covariate, codes, quantiles)
        )


def learn_rule(candidates: Sequence[SplitCondition], codes: Floats, rewards: Floats) -> Rule:
    """Return the rule that maximises the total of `rewards`, shaped (patients, arms)."""
    row_count, total = len(codes), rewards.sum(axis=0)
    constant_rule = Rule((RuleLeaf((), int(total.argmax())),))
    centred = rewards - rewards.mean(axis=0)
    min_leaf_size = max(_MIN_LEAF_PROPORTION * row_count, _MIN_LEAF_SIZE)
    codes = np.asfortranarray(codes)
    screening_scores = {}
    for split_test in candidates:
        passing = split_test.evaluate_rows(codes)
        if min_leaf_size <= (size := passing.sum()) <= row_count - min_leaf_size:
            screening_scores[split_test] = np.ptp(passing @ centred) / np.sqrt(
                size * (row_count - size)
            )
    if not screening_scores:
        return constant_rule
    screened = sorted(screening_scores, key=lambda split_test: -screening_scores[split_test])[
        :_MAX_CANDIDATE_SPLITS
    ]
    split_results = np.array(
        [split_test.evaluate_rows(codes) for split_test in screened], dtype=np.float32
    )
    # For each pair of splits, over rows that pass both: the row count, then each arm's reward.
    columns = np.column_stack([np.ones(row_count), rewards]).astype(np.float32)
    joint_totals = np.stack(
        [(split_results * column) @ split_results.T for column in columns.T], axis=2
    )
    pass_totals = joint_totals.diagonal().T
    split_penalty = _MIN_SPLIT_GAIN * centred.std(axis=0).max() * np.sqrt(row_count)
    sides = {
        True: _find_second_splits(pass_totals, joint_totals, min_leaf_size, split_penalty),
        False: _find_second_splits(
            np.r_[row_count, total] - pass_totals,
            pass_totals - joint_totals,
            min_leaf_size,
            split_penalty,
        ),
    }
    totals = sides[True].total_reward + sides[False].total_reward - split_penalty
    root_index = int(totals.argmax())
    if totals[root_index] <= total.max():
        return constant_rule
    branches = []
    for answer, side in sides.items():
        root_condition, (true_arm, false_arm) = (
            (screened[root_index], answer),
            side.arms[root_index].tolist(),
        )
        second = screened[side.split_index[root_index]]
        branches += (
            [RuleLeaf((root_condition,), true_arm)]
            if true_arm == false_arm
            else [
                RuleLeaf((root_condition, (second, True)), true_arm),
                RuleLeaf((root_condition, (second, False)), false_arm),
            ]
        )
    return Rule(tuple(branches))


@dataclass(frozen=True)
class _Subtree:
    """The best subtree on one side of the root, for each candidate root split."""

    total_reward: Floats
    split_index: Integers
    arms: Integers  # (splits, 2): for the true and false branches; equal if there is no split


def _find_second_splits(
    group: Floats, passing: Floats, min_leaf_size: float, split_penalty: float
) -> _Subtree:
    """Return the best second split within each group.

    The last axis of `group` and `passing` holds a row count and each arm's total reward. `passing`
    covers the rows of the group that pass each candidate second split.
    """
    parts = np.stack([passing, group[:, None] - passing], axis=2)
    split_rewards = parts[..., 1:].max(axis=3).sum(axis=2) - split_penalty
    split_rewards[parts[..., 0].min(axis=2) < min_leaf_size] = -np.inf
    split_index, rows = split_rewards.argmax(axis=1), np.arange(len(group))
    is_split = split_rewards[rows, split_index] > group[:, 1:].max(axis=1)
    best = np.where(is_split[:, None, None], parts[rows, split_index], group[:, None])[..., 1:]
    return _Subtree(
        np.maximum(split_rewards[rows, split_index], group[:, 1:].max(axis=1)),
        split_index,
        best.argmax(axis=2),
    )
