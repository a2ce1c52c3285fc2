import numpy as np

from ite_core.numerics.outliers import find_beyond_range, find_outliers


def test_gap_rule_flags_inserted_values_and_spares_lognormal_tail():
    values, arm = np.random.default_rng(0).lognormal(size=1000), np.arange(1000) % 2
    assert not find_outliers(values, arm, is_cost=False).any()
    values[[3, 8]] = 99_999
    assert np.flatnonzero(find_outliers(values, arm, is_cost=False)).tolist() == [3, 8]


def test_range_rule_excludes_its_limits_and_missing_values():
    values = np.array([-10.1, -10, 15, 40, 40.1, np.nan])
    assert np.flatnonzero(find_beyond_range(values, 10, 20, 2)).tolist() == [0, 4]
