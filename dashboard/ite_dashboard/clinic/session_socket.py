"""Check the session on every WebSocket message. Streamlit checks it only at the handshake."""

from starlette.status import WS_1008_POLICY_VIOLATION
from starlette.types import Message, Receive, Send
from streamlit.proto.BackMsg_pb2 import BackMsg

from ite_dashboard.clinic.clinic import Clinic


class SessionSocket:
    """Wraps ASGI `receive` and `send`, and closes the socket once the session has ended."""

    def __init__(self, clinic: Clinic, session_id: str, receive: Receive, send: Send) -> None:
        self._session_id = session_id
        self._clinic, self._receive, self._send = clinic, receive, send
        self._revision, self._closed = clinic.catalogue.get_revision(), False

    async def receive(self) -> Message:
        message = await self._receive()
        if message["type"] != "websocket.receive":
            return message
        if await self._close_if_expired():
            return {"type": "websocket.disconnect", "code": WS_1008_POLICY_VIOLATION}
        self._clinic.sessions.refresh(self._session_id)
        if (revision := self._clinic.catalogue.get_revision()) == self._revision:
            return message
        request = BackMsg.FromString(message["bytes"])
        if request.HasField("rerun_script"):
            # Force a full rerun: a fragment rerun would keep using a withdrawn model.
            request.rerun_script.fragment_id, self._revision = "", revision
        return {**message, "bytes": request.SerializeToString()}

    async def send(self, message: Message) -> None:
        if not await self._close_if_expired():
            await self._send(message)

    async def _close_if_expired(self) -> bool:
        if not self._closed and not self._clinic.sessions.get(self._session_id):
            self._closed = True
            await self._send({"type": "websocket.close", "code": WS_1008_POLICY_VIOLATION})
        return self._closed
