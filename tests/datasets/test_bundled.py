import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from ite_core import InputError
from ite_core.datasets import acic
from ite_core.datasets.catalogue import STUDY_NAMES, load_study
from ite_core.datasets.cohort import simulate_cohort
from ite_core.datasets.shipped import load_model
from ite_core.datasets.thesis import simulate_thesis
from ite_core.study.check import check_study


def split_values_by_arm(study, target):
    return [study.values[study.arm == arm, target] for arm in (0, 1)]


@pytest.mark.parametrize("name", STUDY_NAMES)
def test_bundled_study_has_labels_credits_and_no_leakage(name):
    study = load_study(name)
    about = study.setup.about
    assert about.credit and about.terms and about.description
    assert about.simulated == (name in ("simulated", "thesis"))
    assert set(study.table) == set(about.labels)  # so no column holds the truth
    assert bool(study.setup.cost) == bool(about.currency) == bool(about.reference_price)
    assert not [
        finding for finding in check_study(study) if finding.topic in ("leakage", "dropped")
    ]


def test_real_studies_match_published_crude_results():
    lindner, trial = load_study("lindner"), load_study("indomethacin")
    assert [(events.sum(), len(events)) for events in split_values_by_arm(lindner, 0)] == [
        (15, 298),
        (11, 698),
    ]
    usual, abciximab = split_values_by_arm(lindner, 1)
    assert round(abciximab.mean() - usual.mean()) == 1512
    assert [(events.sum(), len(events)) for events in split_values_by_arm(trial, 0)] == [
        (52, 307),
        (27, 295),
    ]


@pytest.mark.parametrize("simulate", [simulate_cohort, simulate_thesis])
def test_simulation_is_unbiased_and_reproducible(simulate):
    simulation = simulate(seed=3)
    study = simulation.study
    errors = study.values - simulation.truth[np.arange(len(study)), study.arm]
    for arm in (errors[study.arm == 0], errors[study.arm == 1]):
        assert (np.abs(arm.mean(axis=0)) < 3.5 * arm.std(axis=0) / np.sqrt(len(arm))).all()
    assert study.digest == simulate(seed=3).study.digest != simulate(seed=4).study.digest


def test_cohort_has_confounding_overlap_and_mixed_effect_signs():
    simulation = simulate_cohort()
    study = simulation.study
    gain, extra_cost = (simulation.truth[:, 1] - simulation.truth[:, 0]).T
    usual, treated = split_values_by_arm(study, 0)
    assert treated.mean() - usual.mean() < gain.mean() - 0.05
    features = study.schema.build_features(study.codes)
    propensities = LogisticRegression().fit(features, study.arm).predict_proba(features)
    assert (propensities.min(axis=1) < 0.05).mean() < 0.01
    assert 0.1 < (gain < 0).mean() < 0.4 and ((gain > 0) & (extra_cost < 0)).mean() > 0.03
    price = study.setup.about.reference_price
    assert ((price / 2 * gain < extra_cost) & (extra_cost < 2 * price * gain)).mean() > 0.25


def test_thesis_cohort_matches_equations():
    simulation = simulate_thesis()
    table, effects = simulation.study.table, simulation.truth[:, 1] - simulation.truth[:, 0]
    assert simulation.study.codes.shape == (4302, 58)
    smoking = table.mom_cigs_per_day * (table.mom_race == "Black")
    expected = 2 * (smoking + table.mom_num_neur_cond - table.mom_num_obst_compl)
    np.testing.assert_allclose(effects[:, 0], expected, atol=1e-9)
    np.testing.assert_allclose(effects.std(axis=0), [6.99, 7.04], atol=0.05)
    weak_simulation = simulate_thesis(effect_size=0.5, noise=0)
    np.testing.assert_allclose(
        weak_simulation.truth[:, 1, 0] - weak_simulation.truth[:, 0, 0], expected / 4, atol=1e-9
    )
    received = weak_simulation.truth[np.arange(4302), weak_simulation.study.arm]
    np.testing.assert_allclose(weak_simulation.study.values, received, atol=1e-3)


def test_acic_instances_align_with_covariates():
    assert list(acic.load_covariates()) == [f"x_{number}" for number in range(1, 59)]
    for number in acic.INSTANCES:
        instance = acic.load_instance(number)
        assert list(instance) == ["z", "y0", "y1", "mu0", "mu1"] and len(instance) == 4802
    with pytest.raises(InputError, match="1 to 10"):
        acic.load_instance(0)


def test_stroke_model_trades_off_strokes_against_bleeds():
    model = load_model("stroke")
    estimates = {row["target"]: row["estimate"] for row in model.summary()["average_effects"]}
    assert estimates == pytest.approx({"outcome": -0.009, "bleed14": 0.017}, abs=0.001)
    patients = load_study("stroke").table.head(200)
    low_weight, high_weight = (
        model.predict(patients, weights={"bleed14": weight}) for weight in (0.1, 2)
    )
    assert low_weight.net_health.mean() > 0 > high_weight.net_health.max()


def test_breast_cancer_risks_match_kaplan_meier():
    crude = load_study("breast-cancer").crude_means[:, 0]
    np.testing.assert_allclose(crude, [0.563, 0.419], atol=0.001)
    adjusted = load_model("breast-cancer").evidence.averages.means[:, 0]
    np.testing.assert_allclose(adjusted, crude, atol=0.03)
