"""EconML's causal forest as a whole command, with a light propensity model and no intervals.

python benchmarks/light_forest.py FILE, for a table with the columns arm and score.
"""

import sys

import pandas as pd
from econml.dml import CausalForestDML
from lightgbm import LGBMRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

table = pd.read_csv(sys.argv[1])
features = scale(pd.get_dummies(table.drop(columns=["arm", "score"]), dtype=float))
forest = CausalForestDML(
    model_y=LGBMRegressor(n_estimators=200, learning_rate=0.05, num_leaves=15, verbose=-1),
    model_t=LogisticRegression(alpha=10, max_iter=1000),
    discrete_treatment=True,
    n_estimators=400,
    inference=False,
    n_jobs=1,
    random_state=0,
)
forest.fit(table.score, table.arm, X=features, inference=None).effect(features)
