import numpy as np
import pytest
from simulated_designs import simulate_missing_costs

from ite_core import fit
from ite_core.inference.cross_fitting import fit_nuisances
from ite_core.study.check import check_study


@pytest.mark.parametrize(
    "options", [{}, {"withdrawn": 0.3}, {"untraced": 0.5}, {"bleeds": True}], ids=str
)
def test_outcome_dependent_missing_costs_leave_effect_unbiased(options):
    design = simulate_missing_costs(0, patients=10_000, **options)
    average = design.get_average_effect(fit(design.study(), "constant"))
    expected = design.table.groupby("arm")["whole bill"].mean().diff().iloc[1]
    assert average["estimate"] == pytest.approx(
        expected, abs=400
    )  # complete cases are out by 2,000
    assert average["high"] - average["low"] < 1200


def test_weights_alone_recover_the_mean_cost():
    study = simulate_missing_costs(0, untraced=0.5, patients=10_000).study()
    weights = fit_nuisances(study, 0).sample.weights[:, 1]
    mean = np.average(np.nan_to_num(study.values[:, 1]), weights=weights)
    assert mean == pytest.approx(11_000, rel=0.04)


def test_independent_missingness_keeps_every_observed_value():
    design = simulate_missing_costs(0, untraced=0.3)
    design.table["cost"] = np.random.default_rng(1).choice([np.nan, 100, 250, 400], 2000)
    study = design.study()
    assert ((fit_nuisances(study, 0).sample.weights > 0) == ~np.isnan(study.values)).all()


def test_check_study_stops_when_cost_is_missing_for_every_event():
    design = simulate_missing_costs(0)
    assert not any(finding.stops for finding in check_study(design.study()))
    design.table.loc[design.table.died == 1, "cost"] = np.nan
    assert [finding.column for finding in check_study(design.study()) if finding.stops] == ["cost"]
