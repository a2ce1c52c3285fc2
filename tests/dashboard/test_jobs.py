import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from cohorts import make_cohort

from ite_core import InputError, fit
from ite_core.estimators.neural.loop import compile_round
from ite_core.workspace.store import Workspace
from ite_dashboard.jobs import job_manager, worker_pool
from ite_dashboard.jobs.training import compile_networks, train_estimators
from ite_dashboard.jobs.worker_pool import prepare_worker


@pytest.fixture
def job_functions(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    yield __import__("job_samples")
    if job := job_manager.get_latest_job("test"):
        job_manager.remove_job(job)


def wait_until(condition):
    for _ in range(2400):
        if condition(job := job_manager.get_latest_job("test")):
            return job
        time.sleep(0.1)
    pytest.fail(f"Timed out waiting for the job; its last state was {job}")


def test_job_reports_progress_is_exclusive_and_can_be_removed(job_functions):
    job_manager.start_job("test", "First", job_functions.block_indefinitely)
    job = wait_until(lambda job: job.step.stage == "Waiting")
    assert job.step.losses == {"held out": [3.0, 2.0]}
    worker = psutil.Process(job.entry.details["pid"])
    assert os.name == "nt" or worker.nice() >= 10
    with pytest.raises(InputError, match="still running"):
        job_manager.start_job("test", "Second", job_functions.block_indefinitely)
    job_manager.remove_job(job)
    assert not worker.is_running()
    assert job_manager.get_latest_job("test") is None


def test_killed_worker_marks_job_failed(job_functions):
    job_manager.start_job("test", "Doomed", job_functions.block_indefinitely)
    psutil.Process(job_manager.get_latest_job("test").entry.details["pid"]).kill()
    job = wait_until(lambda job: job.state != "running")
    assert job.state == "failed"
    assert "without finishing" in job.error_message


def test_job_error_omits_exception_message(job_functions):
    job_manager.start_job("test", "Faulty", job_functions.raise_value_error, name="Jane Roe")
    job = wait_until(lambda job: job.state != "running")
    assert "ValueError" in job.error_message
    assert "Jane" not in job.error_message


def test_training_continues_after_estimator_failure():
    study, workspace, steps = make_cohort(200).study(), Workspace(), []
    result = train_estimators(
        steps.append, workspace.save_study(study).id, ["absent", "linear"], seed=3
    )
    assert result["problems"][0].startswith("absent: There is no estimator")
    (model_id,) = result["saved"]
    assert workspace.open_model(model_id).identity == fit(study, "linear", seed=3).identity
    fractions = [step.fraction for step in steps]
    assert fractions == sorted(fractions) and fractions[-1] == 1


@pytest.mark.parametrize("corrupt_content", [b'{"step": {"sta', b'{"step": 3}'])
def test_job_with_corrupt_status_fails_and_can_be_replaced(job_functions, corrupt_content):
    job_manager.start_job("test", "Damaged", job_functions.block_indefinitely)
    entry = wait_until(lambda job: job.step.stage == "Waiting").entry
    (entry.folder / job_manager.STATUS_FILE).write_bytes(corrupt_content)
    assert job_manager.get_latest_job("test").state == "running"
    psutil.Process(entry.details["pid"]).kill()
    assert "damaged" in wait_until(lambda job: job.state == "failed").error_message
    job_manager.start_job("test", "Next", job_functions.block_indefinitely)
    assert job_manager.get_latest_job("test").entry.name == "Next"


def test_failed_progress_write_does_not_abort_job(job_functions):
    job_manager.start_job("test", "Unheard", job_functions.report_to_locked_file)
    assert wait_until(lambda job: job.state != "running").result == "fitted"


def test_worker_gets_new_process_group_on_windows(job_functions, monkeypatch):
    flags, popen = [], subprocess.Popen

    def fake_popen(*command, creationflags=0, **options):
        flags.append(creationflags)
        return popen(*command, **options)

    monkeypatch.setattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0x200, raising=False)
    monkeypatch.setattr(subprocess, "Popen", fake_popen)
    job_manager.start_job("test", "Apart", job_functions.block_indefinitely)
    assert flags == [0x200]


def test_single_idle_worker_runs_next_job(job_functions):
    existing_children = set(psutil.Process().children())
    prepare_worker(job_functions.raise_value_error, None, "not a number")
    prepare_worker(job_functions.record_pid)
    prepare_worker(job_functions.record_pid)
    (idle_worker,) = set(psutil.Process().children()) - existing_children
    job_manager.start_job("test", "Warm", job_functions.get_recorded_pids)
    job = wait_until(lambda job: job.state != "running")
    assert len(job.result) == 1 and job.entry.details["pid"] == idle_worker.pid


def test_dead_idle_worker_is_replaced(job_functions):
    prepare_worker(job_functions.record_pid)
    process = worker_pool._idle_workers[0].process
    process.kill()
    process.wait()
    job_manager.start_job("test", "Cold", job_functions.get_recorded_pids)
    assert wait_until(lambda job: job.state != "running").result == []


def test_idle_worker_exits_after_timeout(job_functions, monkeypatch):
    monkeypatch.setattr(worker_pool, "_IDLE_TIMEOUT", 0.5)
    prepare_worker(job_functions.record_pid)
    assert worker_pool._idle_workers[0].process.wait(120) == 0


def test_idle_worker_exits_when_server_is_killed():
    server_script = (
        "import os; from ite_dashboard.jobs.worker_pool import Worker; "
        "print((worker := Worker()).process.pid, flush=True); input(); os._exit(1)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", server_script], **pipes) as process:
        worker = psutil.Process(int(process.stdout.readline()))
        process.communicate(b"\n")
    with suppress(psutil.NoSuchProcess):
        for _ in range(1200):
            if worker.status() == psutil.STATUS_ZOMBIE:
                return
            time.sleep(0.1)
        pytest.fail("The worker outlived its server.")


def test_auto_reuses_precompiled_training_loop():
    key = Workspace().save_study(make_cohort(200).study()).id
    compile_round.cache_clear()
    compile_networks(key)
    assert train_estimators(lambda step: None, key, ["auto"], seed=0)["saved"]
    assert compile_round.cache_info()[:2] == (1, 1)  # hits and misses
