"""The basis functions for how an effect varies across patients."""

import numpy as np

from ite_core._util.arrays import Floats
from ite_core.privacy.aggregates import can_support_slope
from ite_core.shrinkage.markers import FEATURE_CLIP, Markers, select_markers
from ite_core.storage.records import record

RISK_COLUMN, FIRST_SLOPE_COLUMN = 1, 2  # columns, after the constant's

_MAX_AXES = 48
_MIN_FEATURE_SCALE = 0.3  # as for markers


@record("shapes")
class EffectBasis:
    """A constant, a linear term in baseline risk, dense linear slopes, and then the markers."""

    risk_scale: float
    # (features, slopes): the standardised features' principal axes. Their variances add up to one,
    # so equal priors on them are a ridge regression on the features.
    axes: Floats
    centres: Floats  # (slopes,)
    markers: Markers

    def __len__(self) -> int:
        return FIRST_SLOPE_COLUMN + len(self.centres) + len(self.markers)

    @property
    def first_marker_column(self) -> int:
        return FIRST_SLOPE_COLUMN + len(self.centres)

    def transform(self, features: Floats, prognosis: Floats) -> Floats:
        risk = (prognosis / self.risk_scale).clip(-FEATURE_CLIP, FEATURE_CLIP)
        slopes = features.clip(-FEATURE_CLIP, FEATURE_CLIP) @ self.axes - self.centres
        return np.column_stack([np.ones(len(risk)), risk, slopes, self.markers.transform(features)])


def build_effect_basis(features: Floats, prognosis: Floats, score_terms: Floats) -> EffectBasis:
    clipped = features.clip(-FEATURE_CLIP, FEATURE_CLIP)
    means = clipped.mean(axis=0)
    inverse_scales = can_support_slope(clipped) / clipped.std(axis=0).clip(_MIN_FEATURE_SCALE)
    standardised = (clipped - means) * inverse_scales
    eigenvalues, axes = np.linalg.eigh(
        (standardised.T @ standardised / len(standardised)).astype(float)
    )
    selected = np.flatnonzero(eigenvalues > 1e-4)[-_MAX_AXES:]
    axes = (
        inverse_scales[:, None] * axes[:, selected] / np.sqrt(eigenvalues[selected].sum() or 1)
    ).astype(np.float32)
    return EffectBasis(
        float(prognosis.std()) or 1.0, axes, means @ axes, select_markers(features, score_terms)
    )
