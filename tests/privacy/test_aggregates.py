import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from ite_core.privacy.aggregates import compute_cut_points


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.integers(1, 400), st.integers(0, 6))
def test_cut_points_leave_ten_patients_either_side(seed, count, digits):
    column = np.random.default_rng(seed).lognormal(size=count).round(digits).astype(np.float32)
    cuts = compute_cut_points(column, 32)
    below = (column <= cuts[:, None]).sum(axis=1)
    assert len(cuts) <= 32 and np.all(np.diff(below) > 0)
    assert np.all((below >= 10) & (below <= count - 10))


def test_cut_points_separate_frequent_values():
    column = np.repeat(np.float32([0, 1, 2, 7]), [500, 12, 30, 10])
    assert np.searchsorted(compute_cut_points(column, 32), [0, 1, 2, 7]).tolist() == [0, 1, 2, 3]


def test_cut_points_do_not_disclose_a_unique_value():
    def compute_cuts(value):
        return tuple(compute_cut_points(np.r_[np.zeros(50), value, np.ones(50)], 32))

    assert len({compute_cuts(value) for value in np.linspace(0.01, 0.99, 99)}) == 1
