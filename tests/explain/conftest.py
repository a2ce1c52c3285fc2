from dataclasses import fields

import numpy as np
import pytest
from cohorts import make_cohort

from ite_core import Model, fit


@pytest.fixture(scope="session")
def study():
    simulation = make_cohort(1500, spread=1.0)
    simulation.table["visits"] = np.random.default_rng(1).poisson(1.5, 1500)
    simulation.table.loc[:99, "age"] = np.nan
    covariates = ["age", "pressure", "sex", "stage", "visits"]
    return simulation.study(cost="cost", covariates=covariates)


@pytest.fixture(scope="session")
def model(study):
    return fit(study, "linear")


@pytest.fixture
def patient():
    return {"age": 66.0, "pressure": 150.0, "sex": "F", "stage": "III", "visits": 3}


@pytest.fixture
def stub_model_factory():
    """A factory of a model with a known effect function, and a log of the codes it receives."""

    def make_model(model, effect):
        received_codes = []

        class KnownEffectModel(Model):
            def predict_expected(self, codes, raw=False):
                received_codes.append(codes)
                means = np.zeros((len(codes), 2, len(self.targets)))
                means[:, 1] = effect(codes)[:, None]
                return means

        return KnownEffectModel(
            *(getattr(model, field.name) for field in fields(model))
        ), received_codes

    return make_model
