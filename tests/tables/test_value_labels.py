import numpy as np
import pandas as pd
import pyreadstat
import pytest

from ite_core import InputError, read_table
from ite_core.study.schema import to_patient_table
from ite_core.tables.cells import parse_numbers
from ite_core.tables.kinds import infer_kind
from ite_core.workspace.store import Workspace

RANKIN_LABELS = dict(
    enumerate(["None", "Minimal", "Slight", "Moderate", "Severe", "Bedridden", "Dead"])
)


@pytest.fixture
def labelled_table_factory(tmp_path):
    def write_and_read(table, **labels):
        pyreadstat.write_sav(table, tmp_path / "a.sav", variable_value_labels=labels)
        return read_table(tmp_path / "a.sav")

    return write_and_read


@pytest.mark.parametrize(
    ("values", "labels", "numbers", "kind"),
    [
        ([0, 3, 4, 10], {0: "No pain", 10: "Worst"}, [0, 3, 4, 10], "number"),
        ([0, 2, 20], {0: "None"}, [0, 2, 20], "number"),
        ([0, 1, 6], RANKIN_LABELS, [0, 1, 6], "category"),
        ([0, 6, 9], RANKIN_LABELS | {9: "Lost"}, [0, 6, np.nan], "category"),
        ([0, 6, 7], RANKIN_LABELS | {7: "Not known"}, [0, 6, np.nan], "category"),
        ([0, 6, -1], RANKIN_LABELS | {-1: "Skipped"}, [0, 6, np.nan], "category"),
        ([-1, 0, 1], {-1: "Worse", 0: "Same", 1: "Better"}, [-1, 0, 1], "category"),
        ([1, 2], {1: "yes", 2: "no"}, [np.nan, np.nan], "category"),
    ],
)
def test_value_labels_replace_codes_and_scale_stays_numeric(
    labelled_table_factory, values, labels, numbers, kind
):
    column = labelled_table_factory(pd.DataFrame({"x": values}), x=labels).x
    assert column[0] == labels[values[0]]
    np.testing.assert_array_equal(parse_numbers(column)[0], numbers)
    assert infer_kind("x", column) == kind


def test_labelled_study_equals_unlabelled_study(
    table, study_factory, labelled_table_factory, tmp_path
):
    rng = np.random.default_rng(0)
    table = table.assign(score=rng.integers(0, 7, 400), drinks=rng.poisson(3, 400))
    labelled_table = labelled_table_factory(table, score=RANKIN_LABELS, drinks={0: "None"})
    study = study_factory(labelled_table[labelled_table.age > 0], "drinks")
    assert study.digest == study_factory(table, "drinks").digest
    row = labelled_table[labelled_table.drinks == "None"].iloc[0]
    assert study.schema.encode(to_patient_table(row)).codes[0, -1] == 0
    workspace = Workspace(tmp_path / "workspace")
    assert workspace.open_study(workspace.save_study(study, "Scale").id).digest == study.digest
    with pytest.raises(InputError, match="Lost"):
        study_factory(
            labelled_table_factory(
                table.replace({"score": {5: 9}}), score=RANKIN_LABELS | {9: "Lost"}
            )
        )
