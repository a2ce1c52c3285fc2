import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]

ESTIMATOR_SOURCE = """
from dataclasses import dataclass
import numpy as np
from ite_core import FitResult
from ite_core.storage.records import record

@record("arm-means")
class ArmMeans:
    means: np.ndarray

    def predict(self, features):
        return np.tile(self.means, (len(features), 1, 1))

@dataclass(frozen=True)
class Crude:
    def fit(self, sample, splits, seed, progress):
        def fit_fold(rows):
            values, arm = sample.values[rows], sample.arm[rows]
            means = [values[arm == index].mean(0) for index in range(sample.arm_count)]
            return ArmMeans(np.stack(means))

        return FitResult([fit_fold(split.train_rows) for split in splits])
"""
FIT_SCRIPT = """
from cohorts import make_cohort
from ite_core import fit
fit(make_cohort(2000, confounding=0, average=3).study(), "crude").save("model.ite")
"""
PREDICT_SCRIPT = """
from cohorts import make_cohort
from ite_core import load
model, patient = load("model.ite"), make_cohort(1).table
(row,) = model.predict(patient, raw=True).itertuples()
assert 2.5 < row.outcome_effect_low < row.outcome_effect < row.outcome_effect_high < 3.5
assert abs(model.explain(patient, raw=True).prediction - row.outcome_effect) < 1e-6
"""


def test_newly_registered_estimator_supports_save_and_explain(tmp_path):
    estimators = shutil.copytree(ROOT / "ite_core", tmp_path / "ite_core") / "estimators"
    shutil.copy(ROOT / "tests" / "cohorts.py", tmp_path)
    (estimators / "crude.py").write_text(ESTIMATOR_SOURCE)
    with (estimators / "registry.py").open("a") as registry:
        registry.write('ESTIMATORS["crude"] = "crude:Crude"\n')
    for script in (FIT_SCRIPT, PREDICT_SCRIPT):
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
