"""Prices: the amounts added to each arm's cost, and the willingness to pay for health."""

import math
from collections.abc import Mapping
from numbers import Real

import numpy as np

from ite_core._util.arrays import Floats
from ite_core._util.text import count_decimal_places, format_values
from ite_core.errors import InputError
from ite_core.model import Model
from ite_core.outcomes.utility import Utility
from ite_core.tables.cells import normalise_label

MAX_MONETARY_INPUT = 1e15  # upper bound of a monetary input
# With no stated price, the outcome's whole observed span is valued at about this much.
_OUTCOME_RANGE_PRICE = 100_000


def parse_prices(model: Model, prices: Mapping[str, float]) -> Floats:
    """Return `prices`, which are keyed by arm name, as an array of shape (arms,)."""
    arm_indices = {normalise_label(name): index for index, name in enumerate(model.arm_names)}
    added_prices = np.zeros(len(arm_indices))
    for name, price in prices.items():
        if normalise_label(name) not in arm_indices:
            raise InputError(
                f"No arm is called {name!r}. Choose from {format_values(model.arm_names)}."
            )
        if not isinstance(price, Real) or not np.isfinite(float(price)):
            raise InputError(f"The price added to {name!r} must be a number, not {price!r}.")
        added_prices[arm_indices[normalise_label(name)]] = price
    return added_prices


def compute_price_offsets(prices: Floats, utility: Utility) -> Floats:
    """Return what `prices` add to each arm's mean of each target, shaped (arms, targets)."""
    return np.outer(prices, utility.cost)


def weight_to_price(weight: float, reference_wtp: float) -> float:
    """Return the willingness to pay that `weight` implies, which is infinite at `weight` = 1."""
    return reference_wtp * weight / (1 - weight) if weight < 1 else math.inf


def weight_to_rounded_price(weight: float, reference_wtp: float, digits: int) -> float:
    price = weight_to_price(weight, reference_wtp)
    return round(price, count_decimal_places(price, digits))


def price_to_weight(wtp: float, reference_wtp: float) -> float:
    """Return the weight that implies `wtp`. This is the inverse of `weight_to_price`."""
    return wtp / (wtp + reference_wtp) if wtp < math.inf else 1.0


def get_stated_price(model: Model) -> float | None:
    """Return the study's reference price, else the model card's `wtp`, else None."""
    return model.setup.about.reference_price or (model.card and model.card.wtp) or None


def get_reference_price(model: Model) -> float:
    """Return the price at a weight of 0.5: the stated price, else a rounded default.

    The default does not depend on cost data, so cost outliers cannot affect it.
    """
    minimum, maximum = model.evidence.ranges[:, model.targets.main.index]
    unrounded = _OUTCOME_RANGE_PRICE / ((maximum - minimum) or 1)
    decade = 10.0 ** math.floor(math.log10(unrounded))
    round_prices = (step * decade for step in (1, 2, 5, 10))
    return get_stated_price(model) or min(
        round_prices, key=lambda price: abs(math.log(price / unrounded))
    )


def get_default_price(model: Model) -> float:
    """Return the initial willingness to pay of a page or report."""
    card_wtp = model.card.wtp if model.card else None
    return get_reference_price(model) if card_wtp is None else card_wtp
