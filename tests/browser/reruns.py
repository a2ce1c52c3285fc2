"""Tracking of the reruns that a Streamlit page has requested and not yet received."""

import time

from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

# Widgets debounce their input with timers of at most 300 ms, and request the rerun from those.
_TRACK_TIMERS = """
const pending = new Set(), {setTimeout: set, clearTimeout: clear} = window;
window.setTimeout = (callback, delay, ...rest) => {
    if (delay > 300 || typeof callback !== "function") return set(callback, delay, ...rest);
    const id = set(() => { pending.delete(id); callback(...rest); }, delay);
    pending.add(id);
    return id;
};
window.clearTimeout = window.clearInterval = id => { pending.delete(id); clear(id); };
window.flushTimers = async () => {
    // Three rounds: a render starts a debounce, whose callback starts the timer that sends.
    for (let round = 0; round < 3; round++) {
        const ids = [...pending];
        do await new Promise(resolve => set(resolve, 10));
        while (ids.some(id => pending.has(id)));
    }
};
"""


class RerunTracker:
    """Track rerun state from the WebSocket frames of `page`. Create it before `page` navigates."""

    def __init__(self, page):
        self.page, self.state = page, "idle"
        page.add_init_script(f"{{{_TRACK_TIMERS}}}")
        page.on("websocket", self._attach)

    def wait_until_idle(self, timeout_ms):
        deadline = time.monotonic() + timeout_ms / 1000
        was_idle = False
        # Two consecutive checks, so that the page has also rendered the last message.
        while True:
            self.page.evaluate("flushTimers()")
            if was_idle and self.state == "idle":
                return
            was_idle = self.state == "idle"
            assert time.monotonic() < deadline, f"State is {self.state} after {timeout_ms} ms."

    def _attach(self, socket):
        socket.on("framesent", self._on_sent)
        socket.on("framereceived", self._on_received)

    def _on_sent(self, payload):
        message = BackMsg.FromString(payload)
        if message.HasField("rerun_script") and not message.rerun_script.is_auto_rerun:
            self.state = "requested"

    def _on_received(self, payload):
        message = ForwardMsg.FromString(payload)
        if message.HasField("new_session") and self.state == "requested":
            self.state = "running"
        elif (
            message.HasField("script_finished")
            and message.script_finished != ForwardMsg.FINISHED_EARLY_FOR_RERUN
            and self.state == "running"
        ):
            self.state = "idle"
