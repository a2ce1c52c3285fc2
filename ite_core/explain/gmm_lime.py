"""GMM-LIME: mixture samples, a median-distance kernel and weighted forward selection."""

from collections.abc import Callable
from functools import cache

import numpy as np

from ite_core._util.arrays import Floats
from ite_core.explain.case import Attribution, Attributor, PatientCase
from ite_core.explain.neighbours import Neighbours, sample_blended, sample_from_components
from ite_core.explain.selection import select_forward
from ite_core.explain.terms import Surrogate, SurrogateBasis

_MAX_THESIS_TERMS = 10
_MAX_LEADING_TERMS = 16
_SAMPLES_PER_TERM = 5
# Applies to all terms but the raw features, to bound the slope of a term with little support.
_RIDGE_PENALTY = 1e-4


def run_gmm_lime(case: PatientCase, sample_count: int, rng: np.random.Generator) -> Attributor:
    """Select the leading covariates, then select again among their hinges and products."""
    neighbours = Neighbours.from_codes(case, sample_blended(case, sample_count, rng))

    def fit_surrogates(values: Floats) -> list[Surrogate]:
        initial_surrogate = _fit_surrogates(
            SurrogateBasis.with_matches(case), neighbours, values, _MAX_LEADING_TERMS
        )[0]
        terms = initial_surrogate.basis.add_nonlinear_terms(initial_surrogate.linear_fit.selected)
        return _fit_surrogates(terms, neighbours, values, sample_count // _SAMPLES_PER_TERM)

    return _make_attributor(
        case, neighbours, Neighbours.sample_held_out(case, sample_count, rng), fit_surrogates
    )


def run_thesis_gmm_lime(
    case: PatientCase, sample_count: int, rng: np.random.Generator
) -> Attributor:
    """Run section 3.2.2 of the thesis: the patient's components only, and linear terms only."""
    neighbours = Neighbours.from_codes(case, sample_from_components(case, sample_count, rng))
    held_out = Neighbours.sample_held_out(case, sample_count, rng)
    return lambda output: held_out.evaluate_surrogate(
        output,
        _fit_surrogates(
            SurrogateBasis(case), neighbours, neighbours.outputs[:, [output]], _MAX_THESIS_TERMS
        )[0],
    )


def _make_attributor(
    case: PatientCase,
    neighbours: Neighbours,
    held_out: Neighbours,
    fit_surrogates: Callable[[Floats], list[Surrogate]],
) -> Attributor:
    """Fit each target's outputs on shared terms, so comparator and effect errors cancel in sums."""
    target_count = len(case.model.targets)

    @cache
    def get_surrogates(target: int) -> list[Surrogate]:
        outputs = (neighbours.outputs * case.is_varying)[:, target::target_count]
        return fit_surrogates(np.hstack([outputs, outputs[:, :1] + outputs[:, 1:]]))

    def attribute_output(output: int) -> Attribution:
        arm, target = divmod(output, target_count)
        return held_out.evaluate_surrogate(output, get_surrogates(target)[arm])

    return attribute_output


def _fit_surrogates(
    terms: SurrogateBasis, neighbours: Neighbours, values: Floats, max_terms: int
) -> list[Surrogate]:
    columns = terms.build_design(neighbours.codes, neighbours.features)
    ridge_penalties = _RIDGE_PENALTY * (np.arange(columns.shape[1]) >= neighbours.features.shape[1])
    linear_fits = select_forward(columns, values, neighbours.weights, ridge_penalties, max_terms)
    return [Surrogate(terms, linear_fit) for linear_fit in linear_fits]
