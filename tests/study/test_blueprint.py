import numpy as np
import pytest

from ite_core import InputError, Study


def test_blueprint_apply_keeps_codes_when_level_is_absent(records, model):
    study = Study.from_setup(records.table, model.setup)
    row_mask = (records.table.stage != "I").to_numpy()
    cohort = model.blueprint.apply(records.table[row_mask].drop(columns="id"))
    for attribute in ("codes", "arm", "values"):
        np.testing.assert_array_equal(
            getattr(cohort, attribute), getattr(study, attribute)[row_mask]
        )
    refitted = Study.from_setup(records.table[row_mask], model.setup)
    assert not np.array_equal(refitted.codes, cohort.codes)


def test_blueprint_apply_refuses_unseen_arm(records, model):
    with pytest.raises(InputError, match="'Surgery', but the study's arms are"):
        model.blueprint.apply(records.table.replace({"arm": {"Drug": "Surgery"}}))


def test_model_matches_study_regardless_of_covariate_order(records, model):
    reordered = records.study(cost="cost", covariates=model.setup.covariates[::-1])
    assert reordered.digest != model.study_digest
    assert model.restore_study(reordered).digest == model.study_digest
