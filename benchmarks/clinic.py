"""Time the clinic server: one patient through the endpoint, then many clinicians at once.

    python benchmarks/clinic.py [--model simulated] [--clinicians 50] [--seconds 60]

Each clinician is a socket that speaks Streamlit's protocol, since 50 browsers would take both
cores. A change is timed from the new value until the last of the results has arrived, so it leaves
out the browser's drawing. The sign-ins are made directly, with no provider. The CPU time for a
change includes its share of opening the tabs.
"""

import argparse
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import numpy as np
import psutil
from browser_timing import SCRIPTS_DIRECTORY
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.sync.client import ClientConnection, connect

from ite_core._util.text import append_unit
from ite_core.datasets.shipped import load_model
from ite_core.study.card import Card
from ite_core.study.schema import Covariate
from ite_dashboard.clinic.clinic import Clinic
from ite_dashboard.clinic.settings import User

CHANGE_INTERVAL_SECONDS = 5
REQUEST_COUNT = 300
SETTINGS_TEMPLATE = """
address = "http://127.0.0.1:{port}"
models = "."
sign_in = {{issuer = "http://127.0.0.1:{port}", client_id = "unused", client_secret = "unused"}}
allow = [{{groups = ["staff"], models = ["*"]}}]
"""


class SimulatedTab:
    """A simulated browser tab, which sends all of its widget values with each rerun request."""

    def __init__(self, connection: ClientConnection) -> None:
        self.connection, self.values = connection, {}
        self.run()

    def get_widgets(self, kind: str) -> list:
        return [getattr(element, kind) for element in self.elements if element.HasField(kind)]

    def run(self, *events: dict) -> None:
        states = [{"id": id, **value} for id, value in self.values.items()]
        request = {"query_string": "model=model", "widget_states": {"widgets": [*states, *events]}}
        self.connection.send(BackMsg(rerun_script=request).SerializeToString())
        self.elements = []
        while not (message := ForwardMsg.FromString(self.connection.recv())).HasField(
            "script_finished"
        ):
            self.elements.append(message.delta.new_element)

    def change(self, field: str, value: float) -> None:
        self.values[field] = {"string_value": str(value)}
        self.run()
        assert self.get_widgets("slider"), f"No results were rendered for {field}={value}."


def sample_typical_value(covariate: Covariate, rng: np.random.Generator) -> str | float:
    if covariate.levels:
        return covariate.levels[int(np.argmax(covariate.proportions))]
    decimals = 0 if covariate.is_integer else 2
    return round(covariate.centre + covariate.scale * rng.uniform(-0.2, 0.2), decimals)


def time_endpoint(port: int, token: str, covariates: tuple[Covariate, ...]) -> list[float]:
    rng, times = np.random.default_rng(0), []
    with httpx2.Client(headers={"Authorization": f"Bearer {token}"}) as client:
        for _ in range(REQUEST_COUNT):
            patient = {
                covariate.name: sample_typical_value(covariate, rng) for covariate in covariates
            }
            start = time.perf_counter()
            client.post(
                f"http://127.0.0.1:{port}/api/v1/models/model/predictions",
                json={"patients": [patient], "wtp": 30_000},
            ).raise_for_status()
            times.append(time.perf_counter() - start)
    return times


def time_clinician(
    port: int,
    cookie_value: str,
    covariates: tuple[Covariate, ...],
    seed: int,
    change_times: np.ndarray,
) -> list[float]:
    """Fill in the form, then change a value at each of `change_times`, or as soon as possible."""
    rng, times = np.random.default_rng(seed), []
    address, cookie = f"ws://127.0.0.1:{port}/_stcore/stream", {"Cookie": f"ite={cookie_value}"}
    with connect(address, additional_headers=cookie, proxy=None, open_timeout=60) as connection:
        tab = SimulatedTab(connection)
        tab.values[tab.get_widgets("checkbox")[0].id] = {"bool_value": True}
        tab.run()
        covariates_by_label = {
            append_unit(covariate.label, covariate.unit): covariate for covariate in covariates
        }
        fields = [
            (field.id, covariates_by_label[field.label]) for field in tab.get_widgets("text_input")
        ]
        selectboxes = [
            (box.id, covariates_by_label[box.label]) for box in tab.get_widgets("selectbox")[1:]
        ]
        for widget, covariate in fields + selectboxes:
            tab.values[widget] = {"string_value": str(sample_typical_value(covariate, rng))}
        for group in tab.get_widgets("button_group"):
            level = sample_typical_value(covariates_by_label[group.label], rng)
            tab.values[group.id] = {"string_array_value": {"data": [level]}}
        field, covariate = max(fields, key=lambda pair: pair[1].scale)
        initial_value = sample_typical_value(covariate, rng)
        for step, change_time in enumerate(change_times):
            time.sleep(max(change_time - time.perf_counter(), 0))
            start = time.perf_counter()
            tab.change(field, initial_value + step % 3)
            times.append(time.perf_counter() - start)
    return times


def print_timings(name: str, times: list[float], cpu_seconds: float) -> None:
    median, p95 = np.percentile(times, [50, 95]) * 1000
    cpu_ms = cpu_seconds / len(times) * 1000
    print(f"{name}: median {median:.0f} ms, 95th percentile {p95:.0f} ms; {cpu_ms:.0f} ms of CPU")


def run_benchmark(directory: Path, name: str, clinician_count: int, seconds: int) -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    model = load_model(name).lock(Card("Start the treatment?", "Adults", "None."))
    model.save(directory / "model.ite")
    (settings := directory / "clinic.toml").write_text(SETTINGS_TEMPLATE.format(port=port))
    clinic, covariates = Clinic(settings), model.schema.covariates
    command = [
        SCRIPTS_DIRECTORY / "ite-dashboard",
        "--clinic",
        settings,
        "--no-browser",
        f"--port={port}",
    ]
    server = psutil.Popen(command, stdout=subprocess.PIPE)

    def get_cpu_seconds() -> float:
        return sum(server.cpu_times()[:2])

    def run_clinician(number: int) -> list[float]:
        cookie_value = clinic.sessions.create(User(str(number), "", ["staff"]))
        first = start_time + np.random.default_rng(number).uniform(0, CHANGE_INTERVAL_SECONDS)
        change_times = first + np.arange(0, seconds, CHANGE_INTERVAL_SECONDS)
        return time_clinician(port, cookie_value, covariates, number, change_times)

    try:
        server.stdout.readline()
        initial_cpu_seconds = get_cpu_seconds()
        times = time_endpoint(port, clinic.add_token("benchmark"), covariates)
        print_timings(
            "One patient through the endpoint", times, get_cpu_seconds() - initial_cpu_seconds
        )
        initial_cpu_seconds = get_cpu_seconds()
        start_time = time.perf_counter() + clinician_count / 10  # allows time to fill in the forms
        with ThreadPoolExecutor(clinician_count) as pool:
            tabs, peak_memory = (
                [pool.submit(run_clinician, number) for number in range(clinician_count)],
                0,
            )
            while not all(tab.done() for tab in tabs):
                peak_memory = max(peak_memory, server.memory_info().rss)
                time.sleep(0.2)
        times = [change for tab in tabs for change in tab.result()]
        print_timings(
            f"A change by one of {clinician_count} clinicians",
            times,
            get_cpu_seconds() - initial_cpu_seconds,
        )
        print(f"Peak memory: {peak_memory / 1e6:.0f} MB")
    finally:
        server.terminate()
        server.wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="simulated", help="a bundled study's name")
    parser.add_argument("--clinicians", type=int, default=50)
    parser.add_argument("--seconds", type=int, default=60)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        run_benchmark(Path(temporary), arguments.model, arguments.clinicians, arguments.seconds)
