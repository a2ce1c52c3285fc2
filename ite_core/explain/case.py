"""The inputs and outputs common to all explanation methods.

Methods explain *outputs*: for each target, the comparator's mean and each other arm's effect.
Every explainable quantity is a weighted sum of outputs, and so is its explanation.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd

from ite_core._util.arrays import Flags, Floats
from ite_core.evidence.evidence import Evidence
from ite_core.explain.mixture import Mixture
from ite_core.outcomes.target import Targets
from ite_core.prediction.assessment import Assessment
from ite_core.study.schema import Schema
from ite_core.tables.cells import Label

REFERENCE_SAMPLE_SIZE = 400
_RELATIVE_TOLERANCE = 1e-5  # estimators work in single precision

CodesFunction = Callable[[Floats], Floats]


class Explainable(Protocol):
    """The part of a `Model` that explanations use."""

    @property
    def arms(self) -> list[Label]: ...
    @property
    def targets(self) -> Targets: ...
    @property
    def schema(self) -> Schema: ...
    @property
    def evidence(self) -> Evidence: ...
    @property
    def mixture(self) -> Mixture: ...
    def predict_expected(self, codes: Floats, raw: bool = False) -> Floats: ...
    def assess(self, patients: pd.DataFrame, raw: bool = False) -> Assessment: ...


class ReferenceSample:
    """The synthetic background sample that defines the baseline, for every seed and method."""

    def __init__(self, model: Explainable, raw: bool = False) -> None:
        self.model, self.raw = model, raw
        self.codes = model.mixture.sample_balanced(REFERENCE_SAMPLE_SIZE, np.random.default_rng(0))
        self.features = model.schema.build_features(self.codes)
        self.feature_to_covariate = model.schema.feature_to_covariate
        self.outputs = self.predict(self.codes)
        self.baseline = self.outputs.mean(axis=0)

    def predict(self, codes: Floats) -> Floats:
        """Return outputs of shape (patients, arms × targets)."""
        means = self.model.predict_expected(codes, self.raw).astype(float)
        means[:, 1:] -= means[:, :1]
        return means.reshape(len(codes), -1)

    def make_cases(self, patients: pd.DataFrame) -> list[PatientCase]:
        return self.make_cases_from_assessment(self.model.assess(patients, self.raw))

    def make_cases_from_assessment(self, assessment: Assessment) -> list[PatientCase]:
        codes, statuses = assessment.codes, assessment.classify_effects().tolist()
        columns = codes, self.model.schema.build_features(codes), self.predict(codes), statuses
        return [PatientCase(self, *row) for row in zip(*columns, strict=True)]


@dataclass(frozen=True)
class PatientCase:
    """One patient to explain, with the reference sample."""

    reference: ReferenceSample
    patient: Floats  # as codes
    features: Floats
    outputs: Floats
    statuses: list[str]  # for each arm but the comparator

    @property
    def model(self) -> Explainable:
        return self.reference.model

    @cached_property
    def max_deviations(self) -> Floats:
        """For each output, the maximum absolute difference from any reference patient."""
        return np.abs(self.reference.outputs - self.outputs).max(axis=0)

    @cached_property
    def is_varying(self) -> Flags:
        """For each output, whether it differs between patients by more than rounding error."""
        arm_count = len(self.model.arms)
        scales = (
            (self.max_deviations + _RELATIVE_TOLERANCE * np.abs(self.outputs))
            .reshape(arm_count, -1)
            .max(axis=0)
        )
        return self.max_deviations > _RELATIVE_TOLERANCE * np.tile(scales, arm_count)


@dataclass(frozen=True)
class Attribution:
    """One output's contributions, and the method's predictions on held-out neighbours."""

    contributions: Floats  # (covariates,)
    actual: Floats  # (held-out neighbours,)
    fitted: Floats
    weights: Floats
    surrogate: CodesFunction | None = None  # SHAP has none


# A method evaluates the model eagerly. Its Attributor takes an output index and calls no model.
Attributor = Callable[[int], Attribution]
AttributionMethod = Callable[[PatientCase, int, np.random.Generator], Attributor]
