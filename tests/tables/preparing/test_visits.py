import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from ite_core import InputError, from_visits

NAN = np.nan
COLUMN_ARGUMENTS = {"id": "id", "time": "t", "utility": "u", "cost": "c"}


def make_visits(*rows, **constant_columns):
    return pd.DataFrame(rows, columns=["id", "t", "u", "c"]).assign(**constant_columns)


def simulate_trial(patient_count=3000, times=(0, 0.25, 0.5, 1), seed=0):
    """Simulate visits in which utility declines and the treatment effect grows with time."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"id": np.repeat(range(patient_count), len(times)), "t": np.tile(times, patient_count)}
    )
    table["arm"], patient_effect = table.id % 2, rng.normal(0.6, 0.15, patient_count)[table.id]
    table["u"] = (
        patient_effect + table.t * (0.3 * table.arm - 0.2) + rng.normal(0, 0.05, len(table))
    )
    return table.assign(c=rng.gamma(9, 100 - 50 * table.t * table.arm))


def test_totals_match_manual_calculation_with_unequal_times():
    table = make_visits(
        ("b", 2, 0.2, 30),
        ("a", 0, 0.5, 100),
        ("a", 0.5, 0.7, 10),
        ("b", 0, 0.6, 5),
        ("a", 1, 0.9, 20),
    ).assign(sex=["F", "M", None, "F", ""], pulse=[60, 61, 62, 63, 64])
    expected = pd.DataFrame(
        {"id": ["b", "a"], "sex": ["F", "M"], "qalys": [0.5, 0.7], "total_cost": [15.0, 30.0]}
        | {"baseline_utility": [0.6, 0.5], "baseline_cost": [5.0, 100.0]}
    )
    assert_frame_equal(from_visits(table, **COLUMN_ARGUMENTS), expected)
    discounted = from_visits(table, **COLUMN_ARGUMENTS, discount=0.1)
    assert discounted.total_cost[1] == pytest.approx(10 / 1.1**0.5 + 20 / 1.1)
    longer = from_visits(table, **COLUMN_ARGUMENTS, discount=0.1, horizon=2)
    np.testing.assert_allclose(longer.qalys, [0.6 + 0.2 / 1.21, NAN])
    np.testing.assert_allclose(longer.total_cost, [30 / 1.21, NAN])


def test_wide_and_long_tables_agree_in_any_order_and_unit():
    long = simulate_trial(60).mask(
        lambda table: np.outer(table.index % 7 == 3, table.columns == "u")
    )
    wide = long.pivot(index=["id", "arm"], columns="t", values=["u", "c"])
    wide = wide.set_axis([f"{name}{12 * t:g}" for name, t in wide], axis=1).reset_index()
    months = [0, 3, 6, "last"]
    utility, cost = ([f"{name}{month}" for month in (0, 3, 6, 12)] for name in "uc")
    actual = from_visits(wide.assign(last=12), "id", months, utility, cost, unit="months")
    shuffled = from_visits(long.sample(frac=1, random_state=0), **COLUMN_ARGUMENTS)
    assert_frame_equal(actual, shuffled.sort_values("id", ignore_index=True))


def test_utility_is_zero_from_death():
    rows = [(1, 0, 0.8, 0), (1, 1, 0.6, 10), (1, 2, NAN, 70), (1, 3, NAN, NAN), (2, 0, 0.5, 0)]
    actual = from_visits(
        make_visits(*rows, died=[1.5] * 4 + [0.4]), **COLUMN_ARGUMENTS, death="died"
    )
    assert actual.qalys.tolist() == pytest.approx([0.7 + 0.15, 0.1])
    assert actual.total_cost.tolist() == [80, 0]


def test_missed_visit_is_linearly_interpolated():
    rows = [(1, 0, 0.4, 10), (1, 0.25, NAN, NAN), (1, 1, 0.8, 50), (2, 0, NAN, 1), (2, 1, 0.6, 2)]
    actual = from_visits(make_visits(*rows, (3, 0, 0.9, 5), (3, 1, NAN, NAN)), **COLUMN_ARGUMENTS)
    np.testing.assert_allclose(actual.qalys, [0.6, 0.6, NAN])
    np.testing.assert_allclose(actual.total_cost, [70, 2, NAN])
    np.testing.assert_array_equal(actual.baseline_utility, [0.4, NAN, 0.9])
    assert "filled in" in actual.attrs["notices"][0]


@pytest.mark.parametrize("omits_rows", [False, True])
def test_dropout_on_observed_utility_does_not_bias_arm_means(omits_rows):
    table = simulate_trial()
    is_dropout = (table.t > 0.3) & (table.u[table.t == 0.25].to_numpy()[table.id] < 0.5)
    observed = (
        table[~is_dropout]
        if omits_rows
        else table.assign(u=table.u.mask(is_dropout), c=table.c.mask(is_dropout))
    )
    expected, actual = (
        from_visits(rows, **COLUMN_ARGUMENTS).groupby("arm").mean() for rows in (table, observed)
    )
    np.testing.assert_allclose(actual.qalys, expected.qalys, atol=0.002)
    np.testing.assert_allclose(actual.total_cost, expected.total_cost, rtol=0.01)


def test_cost_is_not_imputed_at_visit_without_collection():
    table = simulate_trial(40)
    actual = from_visits(table.assign(c=table.c.mask(table.t < 0.5)), **COLUMN_ARGUMENTS)
    np.testing.assert_allclose(actual.total_cost, table[table.t >= 0.5].groupby("id").c.sum())


def test_wide_visit_without_cost_column_adds_no_cost():
    wide = pa.table({"id": [1], "u0": [0.5], "u6": [0.7], "u12": [0.9], "c0": [5], "c12": [30]})
    totals = from_visits(wide, "id", [0, 0.5, 1], ["u0", "u6", "u12"], ["c0", None, "c12"])
    assert totals.loc[0, ["qalys", "total_cost"]].tolist() == pytest.approx([0.7, 30])


@pytest.mark.parametrize(("horizon", "cost_proportion"), [(0.5, 0), (0.75, 0.5)])
def test_totals_stop_at_horizon(horizon, cost_proportion):
    table = simulate_trial(40)
    utility, cost = (table.pivot(index="id", columns="t", values=name) for name in "uc")
    times = np.linspace(0, horizon, 7 if cost_proportion else 5)
    expected = [
        np.trapezoid(np.interp(times, utility.columns, row), times) for row in utility.values
    ]
    totals = from_visits(table, **COLUMN_ARGUMENTS, horizon=horizon)
    np.testing.assert_allclose(totals.qalys, expected)
    np.testing.assert_allclose(
        totals.total_cost, cost[0.25] + cost[0.5] + cost_proportion * cost[1]
    )


@pytest.mark.parametrize(
    "irregular_times",
    [(0.01, 0.25, 0.5, 1), (0, 0.02, 0.5, 1), (0, 0.25, 0.9, 1), (0, 0.25, 0.5, 7)],
)
def test_irregular_visit_time_changes_no_other_totals(irregular_times):
    table = simulate_trial(200).assign(died=lambda rows: np.where(rows.id == 5, 3.0, NAN))
    table = table[(table.id % 7 != 6) | (table.t < 1)]
    irregular = table.copy()
    irregular.loc[irregular.id == 0, "t"] = irregular_times
    expected, actual = (
        from_visits(rows, **COLUMN_ARGUMENTS, death="died")[1:] for rows in (table, irregular)
    )
    assert_frame_equal(actual, expected, check_exact=True)


def test_late_baselines_and_extra_visits_add_no_cost_to_others():
    rng, table = np.random.default_rng(0), simulate_trial(200, (0, 0.5, 1)).assign(c=1000.0)
    table["t"] = (365 * table.t).round()
    table["t"] += np.where(table.t > 0, rng.integers(-10, 11, 600), 7 * (table.id % 5 == 0))
    extra = table[(table.id % 4 == 0) & (table.t > 300)].assign(t=60, c=1.0)
    totals = from_visits(pd.concat([table, extra]), **COLUMN_ARGUMENTS, unit="days")
    np.testing.assert_allclose(totals.total_cost, 2000 + (totals.id % 4 == 0))
    assert totals.baseline_utility.notna().all() and totals.attrs["horizon"] == 365.25


def test_dropout_between_unscheduled_visits_is_missing_data():
    rng, table = np.random.default_rng(0), simulate_trial(1000, np.linspace(0, 1, 8))
    times = np.sort(rng.uniform(0.03, 0.97, (1000, 8)), axis=1)
    times[:, [0, -1]] = 0, 1
    gaps = np.diff(times, prepend=0).ravel()
    table = table.assign(t=times.ravel(), c=gaps * rng.gamma(9, 100, 8000))
    table["u"] = 0.8 - 0.2 * table.t + rng.normal(0, 0.05, 8000)
    is_lost = (table.id % 4 == 1) & (table.t > rng.uniform(0.6, 0.8, 1000)[table.id])
    totals = from_visits(table[~is_lost], **COLUMN_ARGUMENTS)
    means = totals.groupby("arm").mean()
    assert totals.qalys.notna().mean() > 0.98
    np.testing.assert_allclose(means.qalys, 0.7, atol=0.004)
    np.testing.assert_allclose(means.total_cost, 900, rtol=0.03)


def test_arm_without_last_visit_is_not_imputed_from_other_arm():
    table = simulate_trial(200)
    totals = from_visits(table[(table.arm == 0) | (table.t < 1)], **COLUMN_ARGUMENTS)
    assert totals.qalys.isna().tolist() == (totals.arm == 1).tolist()


def test_standard_error_allows_for_imputed_values():
    table = simulate_trial(4000, (0, 0.5, 1)).assign(c=lambda rows: rows.c.mask(rows.t < 1, 0))
    table["c"] += 5000 * (table.t == 1)  # the last cost is independent of every predictor
    is_lost = (table.id % 4 < 2) & (table.t == 1)
    totals = from_visits(table[~is_lost], **COLUMN_ARGUMENTS).groupby("arm").total_cost
    complete_cases = table[~is_lost & (table.t == 1)].groupby("arm").c
    np.testing.assert_allclose(totals.mean(), complete_cases.mean(), rtol=1e-3)
    np.testing.assert_allclose(totals.sem(), complete_cases.sem(), rtol=0.1)


def test_totals_do_not_depend_on_last_bits():
    table = simulate_trial(200)
    table = table[(table.id % 5 > 0) | (table.t < 1)]
    perturbed = table.assign(u=np.nextafter(table.u, 2), c=np.nextafter(table.c, 0))
    expected, actual = (
        from_visits(rows, **COLUMN_ARGUMENTS, discount=0.035) for rows in (table, perturbed)
    )
    names = ["qalys", "total_cost"]
    assert_frame_equal(actual[names], expected[names], check_exact=True)


@pytest.mark.parametrize(
    ("rows", "overrides", "message"),
    [
        ([(7, -0.1, 1, 1)], {}, r"1 patient \(7\) has a visit before baseline"),
        ([(1, 1, 1, 1)], {}, "two visits at one time"),
        ([(1, NAN, 1, 1)], {}, "values but no time"),
        ([(NAN, 2, 1, 1)], {}, "'id' is blank in 1 row"),
        ([(1, 2, "good", 1)], {}, "'u' has 'good'"),
        ([(1, 2, 1, "-")], {}, "could mean zero or unknown"),
        ([], {"horizon": 0}, "horizon must be a positive number of years"),
        ([], {"horizon": "1 year"}, "horizon must be a positive number of years"),
        ([], {"horizon": 2}, "No patient is followed to the horizon of 2 years"),
        ([], {"discount": 3.5}, "0.035"),
        ([], {"time": "c"}, "No visit is at time 0"),
        ([], {"time": [0, 1]}, "lists of the same length"),
        ([], {"death": "dead"}, "time of death"),
        ([], {"utility": "eq5d"}, "no column 'eq5d'"),
    ],
)
def test_from_visits_rejects_invalid_input(rows, overrides, message):
    with pytest.raises(InputError, match=message):
        from_visits(
            make_visits((1, 0, 0.5, 10), (1, 1, 0.5, 200), *rows, dead=1),
            **COLUMN_ARGUMENTS | overrides,
        )
