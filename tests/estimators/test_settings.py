import numpy as np
import pytest

from ite_core import InputError
from ite_core.estimators.registry import create_estimator


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("steps", 0, "a whole number from 1 to 100000"),
        ("body_units", 2.5, "a whole number from 1 to 512"),
        ("body_layers", True, "a whole number from 1 to 8"),
        ("batch_size", 10**9, "a whole number from 8 to 1024"),
        ("learning_rate", "fast", "a number from 1e-06 to 1"),
        ("balance", -1, "a number from 0 to 1e+09"),
        ("decay", float("nan"), "a number from 0 to 1e+09"),
        ("dropout", 1, "a number from 0 to 0.9"),
        ("activation", ["relu"], "'silu' or 'relu' or 'elu'"),
        ("weigh_by_noise", "no", "True or False"),
    ],
)
def test_invalid_setting_error_names_allowed_values(name, value, expected):
    with pytest.raises(InputError) as exc_info:
        create_estimator("cfmednet", {name: value})
    assert str(exc_info.value) == f"cfmednet's {name} cannot be {value!r}. Use {expected}."


def test_numpy_scalar_settings_convert_to_builtin_types():
    method = create_estimator(
        "tarnet", {"steps": np.int64(50), "decay": np.float32(0.5), "sparsity": 1}
    )
    values = method.steps, method.decay, method.sparsity
    assert values == (50, 0.5, 1) and list(map(type, values)) == [int, float, float]


def test_unknown_setting_error_lists_valid_settings():
    with pytest.raises(InputError, match=r"boosting has no setting 'depth'\. It has: rounds"):
        create_estimator("boosting", {"depth": 3})
