import numpy as np
import pytest
from simulated_designs import simulate_cluster_trial, simulate_hospitals, simulate_missing_costs

from ite_core import InputError, Study, fit, load
from ite_core.analysis import StudyAnalysis
from ite_core.study.check import check_study


def get_finding_columns(study, topic):
    return [finding.column for finding in check_study(study) if finding.topic == topic]


@pytest.mark.parametrize(
    "options",
    [
        {"cluster": "hospital"},
        {"cluster": "hospital", "sites": 8},
        {"cluster": "hospital", "covariates": ["age"]},
        {"cluster": "place", "name": "place", "numbered": True},
        {"sites": 80, "name": "group"},
        {"sites": 80, "numbered": True},
        {"sites": 250},
        {"sites": 80, "randomised": True},
    ],
    ids=str,
)
def test_sites_do_not_confound_average_or_patient_effects(options):
    design = simulate_hospitals(0, **options)
    model = fit(design.study(), "linear")
    average, predictions = design.get_average_effect(model), model.predict(design.table)
    assert -1.5 < average["low"] < 0 < average["high"] < 1.5  # ignoring them gives about 4
    assert (predictions.status == "too close to call").mean() > 0.9
    assert abs(model.predict(design.table, raw=True).outcome_effect.mean()) < 1


def test_average_effect_matches_fixed_effects_regression():
    design = simulate_hospitals(1, sites=150, patients=3000)
    within = design.table.groupby("hospital").transform(lambda column: column - column.mean())
    fixed_effects = np.linalg.lstsq(within[["arm", "age"]], within.score)[0][0]
    model = load(fit(design.study(), "constant").to_bytes())
    assert design.get_average_effect(model)["estimate"] == pytest.approx(fixed_effects, abs=0.25)
    recomputed_means = StudyAnalysis(model, design.table).scores.aipw.mean(axis=0)
    np.testing.assert_allclose(recomputed_means, model.evidence.averages.means, rtol=1e-6)
    assert len(model.predict({"age": 60}).dropna()) == 1


def test_digest_includes_high_cardinality_site_column():
    design = simulate_hospitals(0, sites=250)
    before = design.study().digest
    design.table["hospital"] = design.table.hospital.to_numpy()[::-1]
    assert design.study().digest != before


def test_count_with_site_like_name_stays_numeric():
    study = simulate_hospitals(0, numbered=True, name="hospital_days").study()
    assert not study.schema.covariates[1].levels
    assert not get_finding_columns(study, "sites")


@pytest.mark.parametrize(
    "options",
    [{}, {"allocation": 0.5}, {"cluster": None, "covariates": ["before", "practice"]}],
    ids=str,
)
@pytest.mark.parametrize("seed", range(3))
def test_cluster_trial_trims_no_patient(seed, options):
    design = simulate_cluster_trial(seed, sites=12, **options)
    model = fit(design.study(), "linear")
    assert model.setup.cluster == "practice"
    assert model.evidence.averages.covered == len(design.table)
    assert (model.predict(design.table).status != "cannot say").all()


def test_site_that_determines_arm_is_rejected():
    with pytest.raises(InputError, match="share 'practice' had the same arm"):
        simulate_cluster_trial(0).study(randomised=False, covariates=["before", "practice"])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda table: table.before + 30 * table.arm,
        lambda table: table.before.where(table.arm == 1),
        lambda table: np.where((table.before > 150) & (table.arm == 1), "Yes", "No"),
    ],
    ids=["price added", "asked of one arm", "side effect"],
)
def test_covariate_separating_trial_arms_is_rejected_unless_vouched(spoil):
    design = simulate_cluster_trial(0, sites=40, size=15)
    design.table["spoilt"] = spoil(design.table)
    with pytest.raises(InputError, match=r"'spoilt'.*remove it from the covariates"):
        design.study(covariates=["deprivation", "spoilt"])
    vouched = design.study(covariates=["deprivation", "spoilt"], vouched=["spoilt"])
    assert fit(vouched, "linear").evidence.averages.covered == len(design.table)
    assert Study.from_setup(design.table, vouched.setup).digest == vouched.digest


def test_informative_missingness_is_reported():
    design = simulate_cluster_trial(0)
    design.table.loc[::3, "deprivation"] = np.nan
    design.table.loc[design.table.pressure > 155, "before"] = np.nan
    assert get_finding_columns(design.study(), "telling blanks") == ["before"]


def test_survivor_only_covariate_is_rejected_unless_vouched():
    design = simulate_missing_costs(0, withdrawn=0)
    rng, table = np.random.default_rng(0), design.table
    is_observed = rng.random(2000) < np.where(table.died, 0.05, 0.7)
    table["walking"] = np.where(is_observed, rng.normal(size=2000), np.nan)
    roles = {"covariates": ["age", "walking"], "randomised": False}
    with pytest.raises(InputError, match=r"'walking' is blank for 9\d%.*vouched"):
        design.study(**roles)
    with_covariate, without_covariate = (
        design.study(**roles, vouched=["walking"]),
        design.study(randomised=False),
    )
    assert get_finding_columns(with_covariate, "telling blanks") == ["walking"]
    deaths = [
        fit(study, "constant").summary()["average_effects"][0]
        for study in (with_covariate, without_covariate)
    ]
    assert deaths[1]["low"] < -0.2 < min(deaths[1]["high"], deaths[0]["low"])
