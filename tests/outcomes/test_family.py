"""Each family's statistics, checked against direct calculations."""

import numpy as np
import pytest

from ite_core.outcomes.family import Bounded, Family, Risk, Skewed

CONTINUOUS_FAMILIES = [Family(), Skewed(), Bounded(0.0, 1.0)]


@pytest.mark.parametrize("family", [*CONTINUOUS_FAMILIES, Risk()])
def test_slope_is_the_derivative_of_the_inverse_link(family):
    means, step = np.array([0.1, 0.5, 0.8]), 1e-6
    linear = family.apply_link(means)
    expected = (family.invert_link(linear + step) - family.invert_link(linear - step)) / (2 * step)
    assert family.compute_slope(means) == pytest.approx(expected)


@pytest.mark.parametrize("family", CONTINUOUS_FAMILIES)
def test_continuous_values_of_zero_and_one_are_not_events(family):
    values = np.array([0.0, 0.0, 1.0, 0.4])
    assert not family.find_events(values).any()
    assert family.count_minority_class(values) == np.inf
    assert family.compute_event_free_proportions(values) is None


@pytest.mark.parametrize("event_count", [3, 17])
def test_minority_class_of_a_risk_is_the_rarer_value(event_count):
    assert Risk().count_minority_class(1.0 * (np.arange(20) < event_count)) == 3


def test_ratio_links_of_a_risk_give_the_risk_ratio_and_odds_ratio():
    means = np.array([0.2, 0.5])
    links = Risk().get_ratio_links(means, min_value=0.0)
    ratios = {kind: np.exp(np.ptp(link.apply_link(means))) for kind, link in links.items()}
    assert ratios == pytest.approx({"risk_ratio": 2.5, "odds_ratio": 4.0})


@pytest.mark.parametrize(
    ("means", "min_value", "expected"),
    [([1.0, 2.0], 0.0, ["ratio_of_means"]), ([1.0, 2.0], -1.0, []), ([0.0, 2.0], 0.0, [])],
)
def test_ratio_of_means_needs_non_negative_values_and_positive_means(means, min_value, expected):
    assert list(Family().get_ratio_links(np.array(means), min_value)) == expected


def test_risk_without_events_has_a_finite_link_and_a_positive_variance():
    sample_sizes = np.array([50.0, 50.0])
    means = Risk().clip_means(np.array([0.0, 1.0]), sample_sizes)
    assert means == pytest.approx([0.005, 0.995])
    assert Risk().compute_variance_floor(sample_sizes) == pytest.approx(0.02**2)
