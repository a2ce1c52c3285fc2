"""Tests common to all neural methods, then tests of each method's defining component."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from ite_core.estimators.neural import ganite, layers
from ite_core.estimators.neural.backend import Ops, import_tensorflow
from ite_core.estimators.neural.distances import compute_mmd, compute_wasserstein
from ite_core.estimators.neural.latent import get_latent_mean, sample_latent
from ite_core.estimators.neural.propensity import predict_propensity
from ite_core.estimators.registry import ESTIMATORS, create_estimator

pytestmark = pytest.mark.slow

NEURAL_ESTIMATORS = [
    name for name, import_path in ESTIMATORS.items() if import_path.startswith("neural")
]


def compute_rms(values, axis=None):
    return np.sqrt(np.mean(np.square(values), axis))


def get_numpy_inputs(network):
    return Ops(np, network.is_binary, network.offset), network.weights


@pytest.mark.parametrize("name", NEURAL_ESTIMATORS)
def test_method_recovers_binary_and_continuous_effects(harness, name):
    networks = harness.fit(name).predictors
    predicted = np.mean([network.predict(harness.sample.features) for network in networks], 0)
    effects, truth = (means[:, 1:] - means[:, :1] for means in (predicted, harness.truth))
    best_constant = compute_rms(truth - truth.mean(0), (0, 1))
    assert np.all(compute_rms(effects - truth, (0, 1)) < [0.65, 0.4] * best_constant)
    assert np.all(compute_rms(predicted - harness.truth, (0, 1)) < [0.1, 0.25])
    assert 0 <= predicted[..., 0].min() <= predicted[..., 0].max() <= 1
    assert networks[0].compute_representation(harness.sample.features[:7]).shape[:-1] == (7,)
    assert networks[0].predict(harness.sample.features[:0]).shape == (0, 3, 2)


@pytest.mark.parametrize("name", NEURAL_ESTIMATORS)
def test_numpy_forward_pass_matches_tensorflow(harness, name):
    network = harness.fit(name).predictors[0]
    weights, batch = harness.make_tensors(network)
    predicted = create_estimator(name).predict(batch.ops, weights, batch.features)[0]
    assert np.allclose(predicted, network.predict(harness.sample.features), atol=1e-4)


@pytest.mark.parametrize("name", NEURAL_ESTIMATORS)
def test_search_space_bounds_are_valid_settings(name):
    for setting, values in create_estimator(name).SPACE.items():
        for value in values:
            assert getattr(create_estimator(name, {setting: value}), setting) == value


@pytest.mark.parametrize("name", NEURAL_ESTIMATORS)
def test_method_name_matches_registry_key(name):
    assert name == create_estimator(name).NAME


def test_s_learner_depends_on_arm_only_through_arm_weights(harness):
    ops, weights = get_numpy_inputs(harness.fit("s-learner").predictors[0])
    ablated_weights = {name: value * (not name.endswith(".arm")) for name, value in weights.items()}
    full_outputs, ablated_outputs = (
        create_estimator("s-learner").outputs(ops, variant, harness.sample.features)
        for variant in (weights, ablated_weights)
    )
    assert np.ptp(full_outputs, axis=1).mean() > 0.5
    assert np.ptp(ablated_outputs, axis=1).max() == 0


def compute_gradient_changes(harness, name):
    """Return the change in each weight's gradient when only the last arm's costs change."""
    network, loss = harness.fit(name).predictors[0], create_estimator(name).loss
    perturbed = harness.sample.values + np.outer(harness.sample.arm == 2, [0, 1])
    before = harness.compute_gradients(loss, *harness.make_tensors(network))
    after = harness.compute_gradients(loss, *harness.make_tensors(network, values=perturbed))
    return {name: np.abs(after[name] - before[name]) for name in before}


def test_t_learner_arms_share_no_weights(harness):
    changes = compute_gradient_changes(harness, "t-learner").values()
    assert max(change[:2].max() for change in changes) == 0
    assert max(change[2].max() for change in changes) > 0.01


def test_tarnet_shares_body_but_not_heads(harness):
    assert compute_gradient_changes(harness, "tarnet")["body.0"].max() > 0.001
    ops, weights = get_numpy_inputs(harness.fit("tarnet").predictors[0])
    perturbed = weights | {"heads.0.bias": weights["heads.0.bias"] + np.eye(6)[3, :, None, None]}
    before, after = (
        create_estimator("tarnet").outputs(ops, variant, harness.sample.features)
        for variant in (weights, perturbed)
    )
    assert np.argwhere(np.abs(after - before).max(0) > 1e-4).tolist() == [[1, 1]]


def test_r_learner_loss_matches_r_loss(harness):
    network, sample = harness.fit("r-learner").predictors[0], harness.sample
    ops, weights = get_numpy_inputs(network)
    first_stage_means = create_estimator("tarnet").predict(ops, weights, sample.features)
    effects = layers.apply_tower(ops, weights, "effect", sample.features).reshape(-1, 3, 2)
    outcome_residual = sample.values - np.einsum("pa,pat->pt", sample.propensity, first_stage_means)
    arm_residual = np.eye(3)[sample.arm] - sample.propensity
    errors = outcome_residual - np.einsum("pa,pat->pt", arm_residual, effects)
    expected = np.average(errors**2, 0, sample.weights)
    stage = create_estimator("r-learner").stages(layers.DataShape(5, 3, sample.is_binary))[-1]
    assert float(stage.loss(*harness.make_tensors(network))[0]) == pytest.approx(
        expected @ [0.5, 1], 1e-4
    )
    costs = network.predict(sample.features)[..., 1]
    assert np.allclose(np.diff(costs), np.diff(effects[..., 1]), atol=1e-4)


def test_x_learner_weights_effect_models_by_propensity(harness):
    network, features = harness.fit("x-learner").predictors[0], harness.sample.features
    control_effects, treated_effects = (
        effect[:, 0, 1]
        for effect in create_estimator("x-learner").predict_effects(
            *get_numpy_inputs(network), features
        )
    )
    assert min(np.corrcoef([features[:, 1], control_effects, treated_effects])[0]) > 0.9
    assert compute_rms(control_effects - treated_effects) > 0.01
    propensities = predict_propensity(*get_numpy_inputs(network), features)
    assert np.abs(propensities - harness.sample.propensity).mean() < 0.05
    control_weight, costs = (
        propensities[:, 1] / propensities[:, :2].sum(1),
        network.predict(features)[..., 1],
    )
    assert np.allclose(
        costs[:, 1] - costs[:, 0],
        control_weight * control_effects + (1 - control_weight) * treated_effects,
        atol=1e-4,
    )


def test_dragonnet_propensity_head_recovers_propensity(harness):
    def compute_propensity_error(**settings):
        ops, weights = get_numpy_inputs(harness.fit("dragonnet", **settings).predictors[0])
        logits = create_estimator("dragonnet").apply_three_heads(
            ops, weights, harness.sample.features
        )[1]
        return np.abs(ops.softmax(logits) - harness.sample.propensity).mean()

    assert compute_propensity_error() < 0.06 < 0.12 < compute_propensity_error(propensity_weight=0)


def test_dragonnet_epsilon_gradient_matches_aipw_estimating_equation(harness):
    network, sample = harness.fit("dragonnet").predictors[0], harness.sample
    ops, weights = get_numpy_inputs(network)
    values = sample.values + np.outer(sample.arm - 0.7, [0, 1])
    _, logits, targeted = create_estimator("dragonnet").apply_three_heads(
        ops, weights, sample.features
    )
    clever_covariate = np.eye(3)[sample.arm] / ops.softmax(logits).clip(0.05)
    equation = sample.weights[:, 1] @ (clever_covariate * (targeted[..., 1] - values[:, 1:]))
    tensors = harness.make_tensors(network, values=values)
    gradient = harness.compute_gradients(create_estimator("dragonnet").loss, *tensors)["nudge"][
        0, :, 1
    ]
    assert gradient / np.abs(gradient).sum() == pytest.approx(
        equation / np.abs(equation).sum(), abs=1e-3
    )


@pytest.mark.parametrize("name", ["cfmednet", "cfr-mmd", "cfr-wass"])
def test_balance_term_reduces_between_arm_variance(harness, name):
    def compute_imbalance(balance):
        points = (
            harness.fit(name, balance=balance)
            .predictors[0]
            .compute_representation(harness.sample.features)
        )
        centroids = np.stack([points[harness.sample.arm == arm].mean(0) for arm in range(3)])
        return centroids.var(0).sum() / points.var(0).sum()

    assert compute_imbalance(10) < 0.6 * compute_imbalance(0)


@pytest.mark.parametrize(
    ("name", "distance"),
    [
        ("cfmednet", compute_mmd),
        ("cfr-mmd", compute_mmd),
        ("cfr-wass", compute_wasserstein),
        ("cfr-weight", compute_wasserstein),
    ],
)
def test_cfr_loss_equals_weighted_error_plus_distance(harness, name, distance):
    network, sample = harness.fit_with_scaffold(name, steps=200), harness.sample
    row_weights = np.ones(1500)
    if name == "cfmednet":
        row_weights /= np.bincount(sample.arm)[sample.arm]
    if name == "cfr-weight":
        inverse = 1 / predict_propensity(*get_numpy_inputs(network), sample.features)
        row_weights *= inverse[np.arange(1500), sample.arm] / inverse.sum(1)
    risk, cost = network.predict(sample.features)[np.arange(1500), sample.arm].T
    error = -np.average(np.log(np.where(sample.values[:, 0], risk, 1 - risk)), 0, row_weights)
    error += np.average((cost - sample.values[:, 1]) ** 2, 0, row_weights * sample.weights[:, 1])
    weights, batch = harness.make_tensors(network)
    points = import_tensorflow().constant(network.compute_representation(sample.features)[None])
    imbalance = distance(
        points[:, :32], (batch.arm * (row_weights / row_weights.mean())[:, None])[:, :32]
    )
    loss = create_estimator(name, {"balance": 2}).loss(weights, batch)
    assert float(loss[0]) == pytest.approx(error + 2 * float(imbalance[0]), rel=1e-3)


def test_mmd_and_wasserstein_match_direct_calculation():
    arm = np.arange(32) % 2
    points = np.random.default_rng(0).normal(size=(32, 3)) + 3 * arm[:, None]
    tensors = [
        import_tensorflow().constant(array[None], "float32") for array in (points, np.eye(2)[arm])
    ]
    squares = cdist(points, points, "sqeuclidean")
    squares /= squares.mean()
    kernel = np.exp(-squares)
    within = kernel[::2, ::2].mean() + kernel[1::2, 1::2].mean()
    assert float(compute_mmd(*tensors)[0]) == pytest.approx(
        within - 2 * kernel[::2, 1::2].mean(), rel=1e-3
    )
    cost = np.sqrt(squares[::2, 1::2])
    exact = cost[linear_sum_assignment(cost)].mean()
    assert exact <= float(compute_wasserstein(*tensors)[0]) < min(1.05 * exact, cost.mean())


def test_cfr_weight_overlap_weights_balance_confounder(harness):
    row_weights = create_estimator("cfr-weight").compute_row_weights(
        *harness.make_tensors(harness.fit_with_scaffold("cfr-weight", steps=500))
    )

    def compute_imbalance(weights):
        membership = weights * np.eye(3)[harness.sample.arm]
        return np.ptp(harness.sample.features[:, 0] @ membership / membership.sum(0))

    assert compute_imbalance(row_weights.numpy()[0]) < 0.25 * compute_imbalance(1)


def evaluate_dklite(harness, **settings):
    """Return the second arm's cost variance by row, the decoder's loss, and the representation."""
    method = create_estimator("dklite")
    weights, batch = harness.make_tensors(harness.fit_with_scaffold("dklite", **settings))
    representation = method.compute_representation(batch.ops, weights, batch.features)
    variance = method.compute_output_variance(
        batch.ops, method.build_cholesky(weights), representation
    ).numpy()
    reconstruction = layers.apply_dense(batch.ops, weights, "decoder", representation)
    return (
        variance[0, :, 1, 1],
        batch.compute_reconstruction_loss(reconstruction)[0],
        representation.numpy()[0],
    )


def test_dklite_variance_matches_exact_posterior_and_decreases_with_penalty(harness):
    unpenalised_variance, _, points = evaluate_dklite(harness, variance_weight=0)
    treated, rows = harness.sample.arm == 1, harness.splits[0].train_rows
    training_points = points[rows[treated[rows] & (harness.sample.weights[rows, 1] > 0)]]
    covariance = np.linalg.inv(
        training_points.T @ training_points / harness.cost_noise_std**2 + np.eye(points.shape[1])
    )
    exact = np.sum(points @ covariance * points, 1)
    assert (
        np.corrcoef(unpenalised_variance, exact)[0, 1] > 0.85
        and 0.5 < unpenalised_variance.mean() / exact.mean() < 2
    )
    assert (
        evaluate_dklite(harness, variance_weight=30)[0][~treated].mean()
        < 0.7 * unpenalised_variance[~treated].mean()
    )


def test_dklite_reconstruction_term_reduces_decoder_loss(harness):
    assert (
        evaluate_dklite(harness, reconstruction=0.1)[1]
        < 0.2 * evaluate_dklite(harness, reconstruction=0)[1]
    )


def test_sample_latent_kl_matches_monte_carlo_estimate():
    tf, noise = import_tensorflow(), np.random.default_rng(0).normal(size=(1, 50_000, 1))
    samples, divergence = sample_latent(tf.fill((1, 50_000, 2), 1.0), tf.constant(noise, "float32"))
    values = samples.numpy()
    log_ratio = -np.log(values.std()) - noise**2 / 2 + values**2 / 2
    assert values.mean() == pytest.approx(1, abs=0.01)
    assert float(divergence[0]) == pytest.approx(log_ratio.mean(), abs=0.02)


def test_cevae_latent_depends_on_outcome_and_evidence_term_improves_elbo(harness):
    def compute_loss_terms(evidence):
        network = harness.fit_with_scaffold("cevae", evidence=evidence)
        weights, batch = harness.make_tensors(network, noise=8)
        encoded, _ = create_estimator("cevae").infer_posterior(weights, batch)
        shifted, _ = create_estimator("cevae").infer_posterior(
            *harness.make_tensors(network, values=harness.sample.values + 1)
        )
        reconstruction = layers.apply_dense(
            batch.ops, weights, "decoder.features", get_latent_mean(encoded)
        )
        outcome_sensitivity = compute_rms(get_latent_mean(shifted - encoded))
        return np.array(
            [
                outcome_sensitivity,
                *batch.compute_reconstruction_loss(reconstruction),
                *sample_latent(encoded, batch.noise)[1],
            ]
        )

    (outcome_sensitivity, *with_evidence), (_, *without_evidence) = (
        compute_loss_terms(0.1),
        compute_loss_terms(0),
    )
    assert outcome_sensitivity > 0.05
    assert np.all(with_evidence < 0.85 * np.array(without_evidence))


def test_tedvae_disentangles_three_factors(harness):
    network = harness.fit_with_scaffold("tedvae")
    method, (weights, batch) = (
        create_estimator("tedvae", {"evidence": 0}),
        harness.make_tensors(network, noise=18),
    )
    encoded = get_latent_mean(
        method.encode_latent(*get_numpy_inputs(network), harness.sample.features)
    )
    # The association of each factor (instrumental, confounding, risk) with each feature.
    association = np.linalg.norm(
        np.einsum("pfu,px->fxu", encoded, harness.sample.features), axis=-1
    )
    assert association[0, 3] > 5 * association[2, 3] and association[2, 1] > 5 * association[0, 1]
    outcome_gradient = harness.compute_gradients(
        create_estimator("tedvae", {"evidence": 0, "propensity_weight": 0}).loss, weights, batch
    )["encoder.0"]
    propensity_gradient = (
        harness.compute_gradients(method.loss, weights, batch)["encoder.0"] - outcome_gradient
    )
    assert (np.abs(outcome_gradient).max((1, 2)) > 1e-6).tolist() == [False, True, True]
    assert (np.abs(propensity_gradient).max((1, 2)) > 1e-6).tolist() == [True, True, False]
    assert (
        np.abs(
            harness.compute_gradients(create_estimator("tedvae").loss, weights, batch)["decoder.0"]
        ).max()
        > 0
    )


def test_ganite_adversaries_calibrate_generator_noise(harness):
    def compute_noise_errors(adversary):
        weights = harness.fit_with_scaffold("ganite", adversary=adversary).weights
        log_stds = np.stack([weights[name][0, :, 1] for name in ("imputer.spread", "spread")])
        return np.abs(
            ganite._INITIAL_NOISE_STD * np.exp(ganite._NOISE_STEP_SCALE * log_stds).mean(1)
            - harness.cost_noise_std
        )

    assert np.all(compute_noise_errors(0.05) < 0.6 * compute_noise_errors(0))


def test_ganite_effect_block_trains_on_imputed_counterfactuals(harness):
    weights, batch = harness.make_tensors(harness.fit_with_scaffold("ganite", steps=200), noise=12)
    perturbed_weights = weights | {"imputer.heads.1.bias": weights["imputer.heads.1.bias"] + 1}
    before, after = (
        harness.compute_gradients(create_estimator("ganite").loss, variant, batch)["heads.1.bias"]
        for variant in (weights, perturbed_weights)
    )
    assert np.all(after < before - 0.01)
