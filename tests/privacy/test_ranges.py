import numpy as np

from ite_core.privacy.ranges import compute_outer_bounds, estimate_range


def test_outer_bounds_cover_sample_and_ignore_nine_extremes():
    rng = np.random.default_rng(0)
    columns = np.sort([rng.normal(size=2000), rng.exponential(size=2000)]).T
    low, high = bounds = compute_outer_bounds(columns)
    assert np.mean((columns < low) | (columns > high)) < 0.002
    assert np.all(high - low < 1.5 * np.ptp(columns, axis=0))
    columns[-9:] += 100
    columns[:9] -= 100
    np.testing.assert_array_equal(compute_outer_bounds(columns), bounds)


def test_outer_bounds_extend_into_sparse_count_tail():
    counts = np.repeat([0.0, 1, 2, 3, 4], [1500, 400, 60, 6, 2])[:, None]
    assert 4 <= compute_outer_bounds(counts)[1, 0] <= 5


def test_range_estimators_match_hand_calculation_on_consecutive_integers():
    values = np.arange(-50.0, 51)
    # The top ten have mean 45.5 and minimum 41: 45.5 + 2.5 * 4.5 = 56.75, rounded up to 2s.
    assert estimate_range(values) == (-58, 58)
    # The 10th value is 41 and the 40th is 11: 41 + 2 * 30 = 101, rounded up to 8s.
    assert compute_outer_bounds(values[:, None]).ravel().tolist() == [-104, 104]
