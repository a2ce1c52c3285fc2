import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from ite_core import InputError, Study, fit, load
from ite_core.sampling.weights import compute_weighted_quantile
from ite_core.study.baseline import baseline_table

ROLES = {
    "treatment": "arm",
    "comparator": 0,
    "outcome": "died",
    "better": "lower",
    "covariates": ["severity", "male"],
}


def draw_population(row_count):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"severity": rng.normal(size=row_count)})
    table["male"] = rng.integers(0, 2, row_count)
    table["arm"] = rng.binomial(1, expit(0.5 * table["severity"]))
    for arm in (0, 1):
        table[f"risk_{arm}"] = expit(-3 + 0.8 * table["severity"] - 0.8 * arm)
    table["died"] = rng.binomial(1, np.where(table["arm"], table["risk_1"], table["risk_0"]))
    return table


@pytest.fixture(scope="module")
def population():
    return draw_population(30_000)


@pytest.fixture(scope="module")
def sample(population):
    """A sample in which treatment looks harmful, since treated deaths are sampled most."""
    probabilities = np.where(population["died"], 0.25 + 0.75 * population["arm"], 0.04)
    is_sampled = np.random.default_rng(1).random(len(population)) < probabilities
    return population.assign(weight=1 / probabilities)[is_sampled].drop(
        columns=["risk_0", "risk_1"]
    )


@pytest.fixture(scope="module")
def model(sample):
    return fit(Study(sample, **ROLES, sample_weight="weight"), "linear")


def test_outcome_dependent_sample_recovers_population_risks(model, population):
    risks = population[["risk_0", "risk_1"]]
    effect = model.summary()["average_effects"][0]
    assert effect["low"] < (risks["risk_1"] - risks["risk_0"]).mean() < effect["high"] < 0
    predicted = model.predict(population[:2000])[["outcome_comparator", "outcome_arm"]]
    assert predicted.mean().to_numpy() == pytest.approx(risks[:2000].mean().to_numpy(), rel=0.2)
    assert "weighted" in load(model.to_bytes()).summary()["population"]


def test_weight_scale_and_zero_weight_rows_change_nothing(model, sample):
    ignored = sample[:50].assign(weight=0.0, died=1, severity=9.0)
    table = pd.concat([sample.assign(weight=7.3 * sample["weight"]), ignored], ignore_index=True)
    study = Study(table, **ROLES, sample_weight="weight")
    assert (study.zero_weight_count, study.digest) == (50, model.study_digest)
    pd.testing.assert_frame_equal(
        fit(study, "linear").predict(sample[:20]), model.predict(sample[:20]), rtol=1e-5
    )


def test_equal_weights_change_nothing_exactly(sample):
    table = sample[:400].assign(weight=3.7)
    plain = fit(Study(table, **ROLES), "linear")
    weighted = fit(Study(table, **ROLES, sample_weight="weight"), "linear")
    assert weighted.identity == plain.identity
    pd.testing.assert_frame_equal(weighted.predict(table), plain.predict(table), check_exact=True)


@pytest.mark.parametrize("options", [{}, {"time": "years", "event": 1, "horizon": 1.5}])
def test_weight_of_two_matches_repeated_row(sample, options):
    rng = np.random.default_rng(2)
    table = sample[:600].assign(weight=rng.integers(1, 3, 600), years=rng.exponential(2, 600))
    weighted = Study(table, **ROLES, **options, sample_weight="weight")
    repeated_table = table.loc[table.index.repeat(table["weight"])].reset_index(drop=True)
    repeated = Study(repeated_table, **ROLES, **options)
    assert weighted.crude_means == pytest.approx(repeated.crude_means)
    weighted_mean, repeated_mean = (
        baseline_table(study).iloc[0, 1].split()[0] for study in (weighted, repeated)
    )
    assert weighted_mean == repeated_mean


@pytest.mark.parametrize(
    ("weight", "message"), [(-1, "negative"), (np.nan, "blank"), (1e7, "effective sample size")]
)
def test_invalid_weight_is_refused(sample, weight, message):
    table = sample.assign(weight=np.r_[weight, sample["weight"][1:]])
    with pytest.raises(InputError, match=f"'weight'.*{message}"):
        Study(table, **ROLES, sample_weight="weight")


def test_weighted_quantile_matches_numpy_and_follows_weights():
    values, probabilities = np.random.default_rng(0).normal(size=1001), np.array([0, 0.3, 0.5, 1])
    quantiles = compute_weighted_quantile(values, np.ones(1001), probabilities)
    assert quantiles == pytest.approx(np.quantile(values, probabilities))
    median = compute_weighted_quantile(values, np.where(values > 0, 3.0, 1.0), 0.5)
    assert median == pytest.approx(np.median(values.repeat(np.where(values > 0, 3, 1))), abs=0.02)
