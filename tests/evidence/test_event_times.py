from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
import pytest
from fixtures.time_designs import SURVIVAL, build_survival_table

from ite_core import Study, fit, load
from ite_core.estimators.hazard.periods import Periods, build_periods
from ite_core.outcomes.survival.follow_up import KNOT_SPACING, STEP_COUNT

OLD_MODELS = Path(__file__).parents[1] / "storage" / "version_2_studies"


def iterate_periods(value):
    if isinstance(value, Periods):
        yield value
    elif isinstance(value, tuple | list):
        for item in value:
            yield from iterate_periods(item)
    elif is_dataclass(value):
        yield from iterate_periods([getattr(value, field.name) for field in fields(value)])


def find_breakpoints(curve):
    return np.flatnonzero(abs(np.diff(curve, 2)) > 1e-12) + 1


def test_curve_bends_only_at_fixed_knots_with_ten_events_between():
    table = build_survival_table(np.random.default_rng(0), 300)
    model = load(fit(Study(table, **SURVIVAL), "constant").to_bytes())
    (curves,) = model.evidence.curves
    for arm, curve in enumerate(curves.crude):
        breakpoints = find_breakpoints(curve)
        assert len(breakpoints) >= 2 and not (breakpoints % KNOT_SPACING).any()
        times = table.time[(table.arm == arm) & (table.status == 1)]
        edges = curves.times[np.r_[0, breakpoints, STEP_COUNT]]
        assert np.diff([(times <= edge).sum() for edge in edges]).min() >= 10
    fractions = np.array([periods.fractions[1:] for periods in iterate_periods(model)])
    assert fractions.size and (fractions > 0).all()


def test_ten_tied_events_keep_their_step():
    last_step = np.repeat([21, 42, 63, STEP_COUNT], 30)
    periods = build_periods(last_step, last_step < STEP_COUNT).to_horizon()
    assert np.flatnonzero(periods.pool_events().fractions).tolist() == [21, 42, 63]


def test_saving_an_older_model_pools_its_event_times():
    models = [model for model in map(load, OLD_MODELS.rglob("*.ite")) if model.evidence.curves]
    assert models
    for model in models:
        saved = load(model.to_bytes())
        assert all(periods.is_pooled for periods in iterate_periods(saved))
        for old, new in zip(model.evidence.curves, saved.evidence.curves, strict=True):
            assert (find_breakpoints(old.crude[0]) % KNOT_SPACING).any()
            for curve in (*new.crude, *new.adjusted):
                assert not (find_breakpoints(curve) % KNOT_SPACING).any()
            assert new.crude[:, -1] == pytest.approx(old.crude[:, -1])
