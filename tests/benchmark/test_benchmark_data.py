import hashlib
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import numpy as np
import pandas as pd
import pytest

from ite_core import InputError
from ite_core.benchmark import sources
from ite_core.benchmark.catalogue import BENCHMARKS, parse_numbers
from ite_core.benchmark.metrics import compute_metrics, compute_policy_risk
from ite_core.datasets import acic


def load_case(name, replication, data_directory=None):
    benchmark = BENCHMARKS[name]
    return benchmark.load_case(
        replication, benchmark.find_replications(str(replication), data_directory)[replication]
    )


@pytest.mark.parametrize(
    ("name", "training_row_count"), [("ihdp-a", 250), ("acic-ten", 4322), ("thesis", 3442)]
)
def test_case_study_excludes_test_rows_and_ground_truth(name, training_row_count, data_directory):
    case = load_case(name, 1, data_directory)
    assert len(case.study) == training_row_count
    assert list(case.patients.index.isin(case.study.table.index)) == list(~case.is_test)
    assert set(case.study.table) - set(case.patients) <= {"arm", "outcome", "cost"}
    assert not {"mu0", "mu1", "y_cfactual", "y0", "y1", "outcome"} & set(case.patients)
    training_rows = case.study.table.index.get_indexer(case.patients.index[~case.is_test])
    np.testing.assert_array_equal(case.study.arm[training_rows], case.arm[~case.is_test])
    np.testing.assert_allclose(case.study.values[training_rows], case.values[~case.is_test])


def test_acic_setting_trains_on_first_4000_rows(tmp_path):
    (tmp_path / "contest" / "7").mkdir(parents=True)
    acic.load_covariates().to_csv(tmp_path / "contest" / "x.csv", index=False)
    draw = acic.load_instance(1)
    draw.to_csv(tmp_path / "contest" / "7" / "zymu_9.csv", index=False)
    acic.load_instance(2).to_csv(tmp_path / "contest" / "7" / "zymu_10.csv", index=False)
    case = load_case("acic", 7, tmp_path)
    np.testing.assert_allclose(case.effects[case.is_test, 0], (draw.mu1 - draw.mu0)[4000:])
    np.testing.assert_allclose(case.study.values[:, 0], np.where(draw.z, draw.y1, draw.y0)[:4000])


def test_hill_b_has_att_of_four(data_directory):
    first_case, second_case = (
        load_case("hill-b", 500, data_directory),
        load_case("hill-b", 501, data_directory),
    )
    assert first_case.effects[first_case.arm == 1].mean() == pytest.approx(4)
    assert first_case.is_test.mean() == pytest.approx(0.1)
    assert first_case.effects.std() != second_case.effects.std()


def test_find_replications_searches_subdirectories_and_skips_sibling(data_directory):
    for directory in (
        data_directory,
        data_directory / "library",
        data_directory / "library" / "IHDP_a",
    ):
        assert list(BENCHMARKS["ihdp-a"].find_replications("1-20:5", directory)) == [1, 6, 11]
        with pytest.raises(InputError, match="no IHDP_b files"):
            BENCHMARKS["ihdp-b"].find_replications(None, directory)


@pytest.mark.parametrize("text", ["", "5-1", "a", "1-9:0", "1-99999999"])
def test_parse_numbers_rejects_invalid_ranges(text):
    with pytest.raises(InputError, match="1-20"):
        parse_numbers(text)


@pytest.fixture
def download_source(tmp_path, monkeypatch, write_ihdp):
    """A loopback server that replaces the download URL, with checksums of the files it serves."""
    served_directory = tmp_path / "served"
    write_ihdp(served_directory / "IHDP_a", [1, 2])
    checksums = [
        f"IHDP_a/{path.name} {hashlib.sha256(path.read_bytes()).hexdigest()}"
        for path in served_directory.glob("*/*")
    ]
    (tmp_path / "sums").write_text("\n".join(checksums))
    server = HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served_directory)
    )
    Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(sources, "BASE_URL", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setattr(sources, "CHECKSUMS", tmp_path / "sums")
    monkeypatch.setattr(sources, "get_download_directory", lambda: tmp_path / "cache")
    yield served_directory / "IHDP_a"
    server.shutdown()
    server.server_close()


def test_download_is_opt_in_and_cached(download_source):
    with pytest.raises(InputError, match="downloaded"):
        BENCHMARKS["ihdp-a"].find_replications("2", None)
    train, _ = BENCHMARKS["ihdp-a"].find_replications("2", None, download=True)[2]
    assert train.read_bytes() == (download_source / train.name).read_bytes()
    assert list(BENCHMARKS["ihdp-a"].find_replications(None, None)) == [2]


def test_download_with_wrong_checksum_is_rejected_and_not_cached(download_source, tmp_path):
    (download_source / "ihdp_npci_train_1.csv").write_text("changed")
    with pytest.raises(InputError, match="SHA256"):
        BENCHMARKS["ihdp-a"].find_replications("1", None, download=True)
    assert not list((tmp_path / "cache").rglob("*.csv"))


def test_every_review_file_has_checksum():
    checksums = dict(line.split() for line in sources.CHECKSUMS.read_text().splitlines())
    for source in (BENCHMARKS[name].source for name in ("ihdp-a", "ihdp-b", "jobs")):
        for replication in source.replication_numbers:
            for subset in ("train", "test"):
                assert (
                    len(
                        checksums[
                            f"{source.directory_name}/{source.prefix}_{subset}_{replication}.csv"
                        ]
                    )
                    == 64
                )


def test_compute_metrics_matches_known_error(data_directory):
    case = load_case("ihdp-a", 1, data_directory)
    # The predicted effect is 2 too high on treated test rows, and exact on all other rows.
    effect = case.effects[:, 0] + 2 * (case.is_test & (case.arm == 1))
    columns = {"effect": effect, "effect_low": effect - 1, "effect_high": effect + 1}
    columns |= {"comparator": case.values[:, 0] + 3, "arm": case.values[:, 0] - 3}
    metrics = compute_metrics(case, pd.DataFrame(columns).add_prefix("outcome_"), 0)
    treated_fraction = case.arm[case.is_test].mean()
    expected = {
        "root_pehe": 2 * treated_fraction**0.5,
        "ate_error": 2 * treated_fraction,
        "att_error": 2,
        "atc_error": 0,
    }
    expected |= {"coverage": 1 - treated_fraction, "width": 2, "rmse": 3, "regret": 0}
    expected |= {"root_pehe_in": 0, "coverage_in": 1}
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)


def test_compute_metrics_gives_nan_coverage_without_interval_and_rejects_nan_effect(data_directory):
    case = load_case("ihdp-a", 1, data_directory)
    metrics = compute_metrics(case, pd.DataFrame({"outcome_effect": -case.effects[:, 0]}), 0)
    assert np.isnan(metrics["coverage"])
    assert metrics["regret"] == pytest.approx(case.effects[case.is_test].mean())
    with pytest.raises(ArithmeticError):
        compute_metrics(case, pd.DataFrame({"outcome_effect": case.effects[:, 0] * np.nan}), 0)


def test_policy_risk_matches_manual_calculation():
    policy, arm = np.array([1, 1, 1, 0, 0], bool), np.array([1, 1, 0, 0, 1])
    assert compute_policy_risk(policy, arm, np.array([1, 0, 0, 1, 0])) == pytest.approx(
        1 - 0.6 * 0.5 - 0.4
    )
