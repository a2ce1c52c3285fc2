import numpy as np
import pandas as pd
import pytest

from ite_core import Study, fit
from ite_core.cli.main import main
from ite_core.decision.population.economics import appraise
from ite_core.decision.population.sensitivity import sensitivity

ROLES = {"treatment": "arm", "comparator": 0, "outcome": "y", "better": "higher"}


def run_sensitivity(table, alternative_fits=(), wtp=None, **roles):
    study = Study(table, covariates=["x", "weak"], **ROLES | roles)
    model = fit(study, "constant")
    result = sensitivity(
        model,
        study,
        appraise(model, wtp),
        [fit(study, *arguments) for arguments in alternative_fits],
    )
    return result, {scenario.kind: scenario for scenario in result.scenarios}


def simulate_confounded_table(strength, row_count=20_000):
    """Simulate no effect, with a hidden confounder `strength` times as explanatory as x."""
    rng = np.random.default_rng(0)
    x, weak, hidden, assignment_noise, noise = rng.normal(size=(5, row_count))
    confounding_score = x + 0.3 * weak + np.sqrt(strength) * hidden
    return pd.DataFrame(
        {
            "x": x,
            "weak": weak,
            "arm": 1 * (0.3 * confounding_score + assignment_noise > 0),
            "y": 0.4 * confounding_score + noise,
        }
    )


@pytest.mark.parametrize("strength", [1, 2])
def test_confounding_tipping_point_matches_true_strength(strength):
    result, by_kind = run_sensitivity(simulate_confounded_table(strength))
    assert result.worth.low > 0
    assert by_kind["confounding"].subject == ("x",)
    assert by_kind["confounding"].tipping_point == pytest.approx(strength, rel=0.2)


def test_missing_data_tipping_point_matches_true_delta():
    """The effect is zero, but the treated arm's third who dropped out scored 1.5 lower."""
    table, rng = simulate_confounded_table(0), np.random.default_rng(1)
    table["arm"] = rng.integers(2, size=len(table))
    is_missing = (table.arm == 1) & (rng.random(len(table)) < 1 / 3)
    result, by_kind = run_sensitivity(
        table.assign(y=(table.y + 0.5 * table.arm).mask(is_missing)), randomised=True
    )
    assert by_kind["missing"].tipping_point == pytest.approx(1.5, rel=0.08)
    assert by_kind["missing"].high == result.worth.estimate
    assert "confounding" not in by_kind


def test_no_tipping_point_if_effect_exceeds_missing_proportion():
    table, rng = simulate_confounded_table(0, 4000), np.random.default_rng(1)
    table["y"] = pd.Series(1 * (rng.random(4000) < 0.3 + 0.3 * table.arm)).mask(
        rng.random(4000) < 0.1
    )
    missing = run_sensitivity(table)[1]["missing"]
    assert missing.tipping_point is None and not missing.includes_zero


def test_price_tipping_point_is_icer_and_refits_span_estimates():
    table = simulate_confounded_table(0, 3000)
    table = table.assign(y=table.y + table.arm, cost=900 * table.arm + 5000 + 50 * table.weak)
    result, by_kind = run_sensitivity(table, [("linear",), ("constant", 1)], wtp=600, cost="cost")
    assert (result.leader, result.rival) == (0, 1)
    assert (
        by_kind["price"].tipping_point == pytest.approx(900, rel=0.1)
        and by_kind["price"].includes_zero
    )
    for kind, subject in (("estimator", "linear"), ("seed", "1")):
        assert by_kind[kind].subject == (subject,)
        assert by_kind[kind].low <= result.worth.estimate <= by_kind[kind].high > by_kind[kind].low


def test_sensitivity_command_fits_alternative_models(tmp_path, capsys):
    table = simulate_confounded_table(1, 600)
    fit(Study(table, covariates=["x", "weak"], **ROLES), "constant").save(tmp_path / "m.ite")
    table.to_parquet(tmp_path / "study.parquet")
    assert main(["sensitivity", str(tmp_path / "m.ite"), str(tmp_path / "study.parquet")]) == 0
    output = capsys.readouterr().out
    assert "Fitted again with boosting and linear" in output and "with 1 and 2" in output
