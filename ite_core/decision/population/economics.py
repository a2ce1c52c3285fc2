"""Cost-effectiveness of giving one arm to everyone. This needs the model, and not its study."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ite_core._util.arrays import Floats
from ite_core.decision.population.frontier import compute_frontier
from ite_core.decision.prices import compute_price_offsets, get_default_price, parse_prices
from ite_core.effects.average_effects import Averages
from ite_core.model import Model
from ite_core.outcomes.family import Family
from ite_core.outcomes.measures import NumericMeasure
from ite_core.outcomes.target import COST, Target, Targets
from ite_core.outcomes.utility import Utility, make_net_benefit_weights
from ite_core.sampling.estimate import Estimate

DRAW_COUNT = 10_000


@dataclass(frozen=True)
class Value:
    """Per-patient increments over giving everyone the comparator.

    A health gain is positive, whichever direction of the outcome is better.
    """

    health: Estimate
    cost: Estimate | None = None
    net_benefit: Estimate | None = None

    @property
    def objective(self) -> Estimate:
        """The policy objective: net benefit, or health if there is no cost."""
        return self.net_benefit or self.health


@dataclass(frozen=True)
class Economics:
    """A cost-effectiveness analysis of the arms, as returned by `appraise`."""

    unpriced_averages: Averages
    utility: Utility  # where only prices give the study a cost, that is its last target
    prices: Floats  # (arms,), added to each arm's cost
    seed: int

    @property
    def wtp(self) -> float:
        return self.utility.wtp or 0.0

    @property
    def has_cost(self) -> bool:
        return self.utility.targets.cost is not None

    @property
    def measure_names(self) -> list[str]:
        """The names of the fields of `Value` that are not None."""
        return ["health", "cost", "net_benefit"] if self.has_cost else ["health"]

    @property
    def measure_weights(self) -> Floats:
        """The weights on health and cost, with a row for each of `measure_names`."""
        return (
            np.vstack([np.eye(2), make_net_benefit_weights(self.wtp)])
            if self.has_cost
            else np.eye(1)
        )

    def add_prices(self, values: Floats) -> Floats:
        """Add each arm's price to `values`, shaped (..., arms, the study's targets)."""
        offsets = compute_price_offsets(self.prices, self.utility)
        return values @ np.eye(values.shape[-1], offsets.shape[1]) + offsets

    @cached_property
    def averages(self) -> Averages:
        averages = self.unpriced_averages
        arms, targets = averages.means.shape
        padding = np.kron(np.eye(arms), np.eye(targets, len(self.utility.targets)))
        covariance = padding.T @ averages.covariance @ padding
        return replace(averages, means=self.add_prices(averages.means), covariance=covariance)

    @cached_property
    def draws(self) -> Floats:
        """Joint draws of each arm's means, (draws, arms, targets)."""
        families = [target.family for target in self.utility.targets]
        observed_families = families[: self.unpriced_averages.means.shape[1]]
        return self.add_prices(
            self.unpriced_averages.draw_means(observed_families, DRAW_COUNT, self.seed)
        )

    @cached_property
    def increment_draws(self) -> Floats:
        """Joint draws of incremental health and cost, (draws, arms, axes)."""
        return compute_increments(self.draws) @ self.utility.axes.T

    @property
    def mean_increments(self) -> Floats:
        return compute_increments(self.averages.means) @ self.utility.axes.T

    def value(self, arm: int, against: int = 0) -> Value:
        """Estimate the per-patient value of giving one arm to everyone.

        Parameters
        ----------
        arm
            The index of the arm in `model.arms`.
        against
            The index of the reference arm; the comparator by default.

        Returns
        -------
        Value
            Incremental health and, given a cost, incremental cost and net benefit.
        """
        contrast = np.eye(len(self.prices))[arm] - np.eye(len(self.prices))[against]

        def estimate_contrast(weights: Floats) -> Estimate:
            return self.averages.estimate_combination(np.outer(contrast, weights))

        targets = self.utility.targets
        effects = [
            estimate_contrast(targets.make_unit_weights(target)).clip_limits(-span, span)
            for target in targets
            for span in [target.family.high - target.family.low]
        ]
        axes = [_limit_to_parts(estimate_contrast(row), effects, row) for row in self.utility.axes]
        if not self.has_cost:
            return Value(*axes)
        weights = make_net_benefit_weights(self.wtp)
        benefit = _limit_to_parts(estimate_contrast(weights @ self.utility.axes), axes, weights)
        return Value(axes[0], axes[1], benefit)

    def estimate_mean(self, arm: int, target: Target) -> Estimate:
        """Return the arm's mean of `target`, with any added price, within the possible range."""
        weights = np.outer(
            np.eye(len(self.prices))[arm], self.utility.targets.make_unit_weights(target)
        )
        price = float(compute_price_offsets(self.prices, self.utility)[arm, target.index])
        return self.averages.estimate_combination(weights).clip_limits(
            target.family.low + price, target.family.high + price
        )

    def acceptability(self, wtps: Floats) -> Floats:
        """Compute acceptability curves (Fenwick, Claxton and Sculpher 2001).

        Parameters
        ----------
        wtps
            Values of the willingness to pay, shaped (wtps,).

        Returns
        -------
        ndarray of shape (wtps, arms)
            The proportion of draws in which each arm has the highest net benefit.
        """
        best_arms = (
            self._compute_objective(self.increment_draws, wtp).argmax(axis=1) for wtp in wtps
        )
        return (
            np.array([np.bincount(arms, minlength=len(self.prices)) for arms in best_arms])
            / DRAW_COUNT
        )

    def evpi(self, wtps: Floats) -> Floats:
        """Compute the expected value of perfect information, E[max_a NB_a] - max_a E[NB_a].

        Parameters
        ----------
        wtps
            Values of the willingness to pay, shaped (wtps,).

        Returns
        -------
        ndarray of shape (wtps,)
            The value per patient.
        """
        net_benefits = (
            (self._compute_objective(self.increment_draws, wtp), self.find_best_arm(wtp))
            for wtp in wtps
        )
        return np.array(
            [(net.max(axis=1) - net[:, best_arm]).mean() for net, best_arm in net_benefits]
        )

    def find_best_arm(self, wtp: float) -> int:
        """Return the arm with the highest expected net benefit, not always the likeliest best."""
        return int(self._compute_objective(self.mean_increments, wtp).argmax())

    def compute_efficiency_frontier(self) -> dict[int, float]:
        """Map each undominated arm to the willingness to pay from which it is optimal."""
        efficient = compute_frontier(self.mean_increments[None])
        steps = zip(efficient.arms[0].tolist(), [0.0, *efficient.icers[0].tolist()], strict=True)
        return {arm: price for arm, price in steps if price < np.inf}

    def build_wtp_grid(self) -> Floats:
        """Return a grid that covers `wtp` and the first price at which the best arm changes."""
        switches = [price for price in self.compute_efficiency_frontier().values() if price > 0]
        anchor = self.wtp or min(switches, default=1.0)
        end = 2 * max([anchor, *(min(price, 3 * anchor) for price in switches)])
        # EVPI peaks sharply at each switch, which an even grid would miss.
        return np.union1d(np.linspace(0, end, 101), [price for price in switches if price < end])

    def _compute_objective(self, increment_values: Floats, wtp: float) -> Floats:
        return increment_values @ (make_net_benefit_weights(wtp) if self.has_cost else np.ones(1))


def _limit_to_parts(total: Estimate, parts: list[Estimate], weights: Floats) -> Estimate:
    """Truncate the limits of `total`, the weighted sum of `parts`, to what their limits allow."""
    terms = [part.rescale(weight) for part, weight in zip(parts, weights.tolist(), strict=True)]
    return total.clip_limits(sum(term.low for term in terms), sum(term.high for term in terms))


def compute_increments(values: Floats) -> Floats:
    """Return each arm minus the comparator, for `values` shaped (..., arms, targets)."""
    return values - values[..., :1, :]


def appraise(
    model: Model,
    wtp: float | None = None,
    prices: Mapping[str, float] | None = None,
    weights: Mapping[str, float] | None = None,
) -> Economics:
    """Analyse the cost-effectiveness of giving each arm to everyone.

    Parameters
    ----------
    model
        The fitted model. Its study is not needed.
    wtp
        The willingness to pay for one unit of the main outcome. Given a cost, it defaults to the
        model's locked or reference price.
    prices
        Amounts added to the cost of the named arms; a negative amount is a discount. In a study
        with no cost, they are the whole cost.
    weights
        The weight of each other outcome, in units of the main outcome.

    Returns
    -------
    Economics
        The analysis.

    Raises
    ------
    InputError
        If `prices` names an unknown arm or holds a non-finite amount.
    """
    added_prices, targets = parse_prices(model, prices or {}), model.targets
    if added_prices.any() and not targets.cost:
        currency, index = model.setup.about.currency, len(targets)
        price = Target(COST, "Price", currency, "cost", -1, Family(), NumericMeasure(""), index)
        targets = Targets((*targets, price))
    if wtp is None and targets.cost:
        wtp = get_default_price(model)
    return Economics(model.averages, Utility(targets, weights or {}, wtp), added_prices, model.seed)
