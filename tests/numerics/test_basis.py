import numpy as np
import pytest

from ite_core.numerics.basis import evaluate_basis


@pytest.mark.parametrize(
    ("stored_code", "expected"),
    [(0, [-1, 1, 4]), (1, [0, 0, 1]), (2, [1, 1, 0]), (3, [0, 0, 3]), (4, [2, 0, 0])],
)
def test_stored_shape_codes_give_expected_values_around_knot(stored_code, expected):
    assert evaluate_basis(np.array([-1.0, 1, 4]), stored_code, 1.0).tolist() == expected
