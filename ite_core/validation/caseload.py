"""Standardisation of a model's averages to a local caseload, from its covariates alone."""

from collections import Counter

import numpy as np

from ite_core._util.arrays import Flags, Floats
from ite_core.effects.average_effects import Averages
from ite_core.effects.scope import Scope
from ite_core.effects.transport import Transport
from ite_core.errors import InputError
from ite_core.evidence.evidence import Evidence
from ite_core.inference.ensemble import Ensemble
from ite_core.prediction.assessment import Assessment
from ite_core.privacy.aggregates import MIN_CELL_SIZE
from ite_core.storage.records import record
from ite_core.study.schema import Schema
from ite_core.study.setup import Setup
from ite_core.support.grading import NONE
from ite_core.validation.checks import normalise_cohort_name

# Set by judgement. With more excluded, the averages would no longer describe the named caseload.
MAX_EXCLUDED_PROPORTION = 0.2
MIN_CASELOAD_SIZE = 30


@record("caseload")
class Caseload:
    """The aggregates that a model stores about a caseload."""

    averages: Averages  # its scope has the caseload's name
    expanded_means: Floats  # of `Transport.expand_features`, to which policies are reweighted


def fit_caseload(
    assessment: Assessment, ensemble: Ensemble, evidence: Evidence, name: str
) -> Caseload:
    """Return the averages over the supported patients of `assessment`.

    Raises InputError if the model's design is unsupported, or too few patients are supported.
    """
    name = normalise_cohort_name(name)
    _check_design(assessment.setup)
    if (transport := evidence.transport) is None:
        raise InputError(
            "This model was saved by an earlier release, without the regression that standardising "
            "needs. Fit it again from its study."
        )
    is_supported = np.asarray(assessment.supported.all(axis=1))
    _check_support(assessment, is_supported)
    codes, schema = assessment.codes[is_supported], assessment.schema
    features = schema.build_features(codes)
    means, covariance = transport.estimate_means(
        features,
        ensemble.predict_members(features).mean(axis=0),
        assessment.targets,
        evidence.variance.misfit,
    )
    return Caseload(
        Averages(means, covariance, len(codes), len(is_supported), scope=Scope(caseload=name)),
        _compute_shareable_means(transport, schema, codes, features),
    )


def _check_design(setup: Setup) -> None:
    is_used = {
        "entry": setup.entry,
        "landmark": setup.landmark is not None,
        "strata": setup.strata,
        "trial": setup.trial,
        "population": setup.population != "all",
    }
    if argument := next(filter(is_used.get, is_used), None):
        raise InputError(
            f"standardise is not supported for a model fitted with {argument}. Score the caseload "
            "with predict for its patients' own figures."
        )


def _check_support(assessment: Assessment, is_supported: Flags) -> None:
    excluded_rows = np.flatnonzero(~is_supported)
    if len(excluded_rows) > MAX_EXCLUDED_PROPORTION * len(is_supported):
        counts = Counter(
            reason.text
            for row in excluded_rows
            for reason in assessment.support.reasons[row]
            if reason.grade == NONE
        )
        raise InputError(
            f"The model cannot say for {len(excluded_rows):,} of the caseload's "
            f"{len(is_supported):,} patients, and standardising allows "
            f"{MAX_EXCLUDED_PROPORTION:.0%}. The most frequent reason is this. "
            f"{max(counts, key=counts.__getitem__)} Correct the "
            "table, or restrict it to patients like the study's."
        )
    if is_supported.sum() < MIN_CASELOAD_SIZE:
        raise InputError(
            f"The caseload has {is_supported.sum()} patients that the model can score, and "
            f"standardising needs at least {MIN_CASELOAD_SIZE}. Add patients, or score them with "
            "predict."
        )


def _compute_shareable_means(
    transport: Transport, schema: Schema, codes: Floats, features: Floats
) -> Floats:
    """Return the expanded features' means, omitting rare levels and blanks from each covariate's.

    A mean would otherwise disclose that one patient has such a value.
    """
    expanded, covariate_indices = transport.expand_features(features), schema.feature_to_covariate
    covariate_indices, means = (
        np.r_[covariate_indices, covariate_indices[transport.is_squared]],
        transport.centres.copy(),
    )
    for index, (covariate, values) in enumerate(zip(schema.covariates, codes.T, strict=True)):
        is_discrete = covariate.levels or covariate.is_indicator
        _, groups, counts = np.unique(
            values if is_discrete else np.isnan(values), return_inverse=True, return_counts=True
        )
        if (is_common := counts[groups] >= MIN_CELL_SIZE).any():
            means[covariate_indices == index] = expanded[
                np.ix_(is_common, covariate_indices == index)
            ].mean(axis=0)
    return means
