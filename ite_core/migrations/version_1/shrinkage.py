"""The default predictions of a model in format version 1. New models are not fitted this way.

For each target, such a model returns the raw effects if a heterogeneity test was significant, and
otherwise a constant effect.
"""

import numpy as np

from ite_core._util.arrays import Flags, Floats
from ite_core.inference.scores import Scores, compute_contrasts
from ite_core.outcomes.family import Family
from ite_core.storage.records import record

_MIN_RELATIVE_VARIANCE = 0.5  # of a risk, against the study's mean


@record("constant-effect")
class ConstantEffect:
    """link(mu_a(x)) = the estimator's prognostic score(x) + level_a"""

    centres: Floats  # (arms,), the estimator's mean for each arm, on the link's scale
    levels: Floats  # (arms,), the means that replace them
    family: Family

    def apply(self, raw_predictions: Floats, arm_proportions: Floats) -> Floats:
        prognosis = (
            (self.family.apply_link(raw_predictions) - self.centres) * arm_proportions
        ).sum(axis=1, keepdims=True)
        return self.family.invert_link(prognosis + self.levels)


@record("all-or-nothing")
class AllOrNothing:
    """The version 1 implementation of `ShrinkageLayer`."""

    uses_raw_predictions: Flags  # by target: whether the raw predictions are used
    constants: tuple[ConstantEffect, ...]
    arm_proportions: Floats  # of the arms
    residual_variance: Floats  # (arms − 1, targets): the variance around the constant effect
    risk_variance: float  # the mean of risk × (1 − risk) for a binary outcome, or else 0

    @property
    def raw_variance_weight(self) -> Flags:
        return self.uses_raw_predictions

    def predict(self, features: Floats, raw_predictions: Floats) -> Floats:
        return np.where(
            self.uses_raw_predictions, raw_predictions, self._predict_constant(raw_predictions)
        )

    def predict_variance(
        self, features: Floats, raw_predictions: Floats, is_missing: Flags
    ) -> Floats:
        constant, variance = (
            self._predict_constant(raw_predictions),
            np.tile(self.residual_variance, (len(raw_predictions), 1, 1)),
        )
        for target_index, model in enumerate(self.constants):
            if model.family.is_binary:
                # A risk difference varies less where the risk is near 0 or 1.
                relative = (
                    model.family.compute_slope(constant[..., target_index]).mean(1)
                    / self.risk_variance
                )
                variance[..., target_index] *= relative.clip(_MIN_RELATIVE_VARIANCE)[:, None]
        return np.where(
            self.uses_raw_predictions,
            0,
            variance + compute_contrasts(raw_predictions - constant) ** 2,
        )

    def predict_held_out(self, scores: Scores, features: Floats) -> Floats:
        """Return predictions without refitting: a constant effect cannot overfit a ranking."""
        return self.predict(features, scores.predictions)

    def _predict_constant(self, raw_predictions: Floats) -> Floats:
        by_target = zip(self.constants, np.moveaxis(raw_predictions, 2, 0), strict=True)
        return np.stack(
            [model.apply(predictions, self.arm_proportions) for model, predictions in by_target],
            axis=2,
        )
