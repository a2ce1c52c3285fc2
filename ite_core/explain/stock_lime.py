"""The lime package's tabular explainer with its defaults, as a baseline for experiments."""

import numpy as np

from ite_core._util.arrays import Floats
from ite_core.explain.case import CodesFunction, Explainable, PatientCase
from ite_core.explain.quantities import Quantity


class StockLime:
    """LimeTabularExplainer, given only the categorical columns. It accepts no missing value."""

    def __init__(self, model: Explainable, background_codes: Floats) -> None:
        from lime.lime_tabular import LimeTabularExplainer  # slow to import

        categorical_indices = [
            index for index, covariate in enumerate(model.schema.covariates) if covariate.levels
        ]
        self._explainer = LimeTabularExplainer(
            background_codes, "regression", categorical_features=categorical_indices, random_state=0
        )

    def explain(
        self,
        case: PatientCase,
        quantity: Quantity,
        seed: int,
        sample_count: int,
        feature_count: int = 10,
    ) -> tuple[list[str], CodesFunction]:
        """Return the covariate names in descending order of importance, and the surrogate."""
        weights, explainer = quantity.get_output_weights(case.model).ravel(), self._explainer
        explainer.random_state.seed(seed)
        result = explainer.explain_instance(
            case.patient,
            lambda codes: case.reference.predict(codes) @ weights,
            num_features=feature_count,
            num_samples=sample_count,
        )
        selected, slopes = map(np.array, zip(*result.local_exp[1], strict=True))

        def predict_surrogate(codes: Floats) -> Floats:
            quartiles = explainer.discretizer.discretize(np.vstack([case.patient, codes]))
            return result.intercept[1] + (quartiles[1:] == quartiles[0])[:, selected] @ slopes

        return [case.model.schema.names[index] for index in selected], predict_surrogate
