import pytest
from registries import simulate_registry

from ite_core import Study, fit
from ite_core.reporting.text.new_setting import describe_new_setting


@pytest.mark.parametrize(("mean_effect", "caveat_count"), [(0.7, 1), (5, 0)])
def test_caveat_appears_only_if_prediction_interval_includes_zero(mean_effect, caveat_count):
    table, roles, arguments = simulate_registry("trial", row_count=900)
    deviations = dict(zip("ABCDEF", [-0.6, -0.3, 0, 0, 0.3, 0.6], strict=True))
    table["score"] += (table.arm == "Surgery") * (mean_effect + table.source.map(deviations))
    model = fit(Study(table, **roles, **arguments), "constant")
    assert len(describe_new_setting(model)) == caveat_count
