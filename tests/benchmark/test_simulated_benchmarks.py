import numpy as np
import pandas as pd
import pytest

from ite_core.benchmark.clinical import SETTINGS, get_design, simulate_clinical_case
from ite_core.benchmark.grf_designs import DESIGNS, simulate_grf_case
from ite_core.benchmark.metrics import compute_metrics
from ite_core.benchmark.peers import PEERS


@pytest.mark.parametrize("replication", range(13, 13 + len(SETTINGS)))
def test_clinical_effect_std_is_small_relative_to_noise(replication):
    case = simulate_clinical_case(replication, ())
    assert get_design(replication)[1] == "flag"
    assert (
        len(case.study) == SETTINGS[get_design(replication)[0]].patient_count
        and case.is_test.sum() > 100
    )
    assert 5 < case.effects.std() / case.unit < 45
    predicted = pd.DataFrame({"outcome_effect": case.effects[:, 0] + 7 * case.unit})
    assert compute_metrics(case, predicted, 0)["root_pehe"] == pytest.approx(7)


def test_clinical_trial_mean_difference_matches_true_effect():
    case = simulate_clinical_case(4, ())
    means = case.study.crude_means[:, 0]
    assert np.ptp(case.effects) < 1e-9
    assert means[1] - means[0] == pytest.approx(case.effects.mean(), abs=1.5)


@pytest.mark.parametrize(("replication", "name"), list(enumerate(DESIGNS, start=1)))
def test_grf_designs_match_grf_scaling(replication, name):
    case = simulate_grf_case(replication, ())
    assert (len(case.study), case.is_test.sum()) == (2000, 500)
    assert case.effects.std() == pytest.approx(0 if name in ("aw1", "nw3") else 0.2, abs=0.02)
    assert 1.25 < case.study.values.std() < 1.6


@pytest.mark.parametrize("name", ["grf-forest", "dbarts-bart"])
def test_r_peer_recovers_average_effect(name):
    if not PEERS[name].is_installed:
        pytest.skip(f"needs {PEERS[name].requirement}")
    case = simulate_clinical_case(3, ())
    metrics = compute_metrics(case, PEERS[name].predict(case.study, case.patients, 0), 0)
    assert metrics["ate_error"] < 25 and metrics["width"] > 0
