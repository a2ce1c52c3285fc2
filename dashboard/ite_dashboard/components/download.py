"""A download button whose file is generated from the current inputs."""

import base64
import uuid
from collections.abc import Callable
from typing import Any

import streamlit as st
from markupsafe import Markup

from ite_dashboard.server import script

_DOWNLOAD_TEMPLATE = Markup(
    '<div hidden id="{}" data-file="{}" data-type="{}" data-content="{}"></div>'
)


def render_download_button(
    label: str,
    build_content: Callable[[], str | bytes],
    file_name: str,
    mime: str,
    **button_options: Any,
) -> None:
    """Render a button that calls `build_content` and sends the result over the session's socket.

    `st.download_button` serves the previous run's file, which omits a value just typed, and serves
    it to anyone who has its URL. This button builds the file in the run that its click triggers.
    """
    button_options.setdefault("icon", ":material/download:")
    if st.button(label, **button_options):
        content = build_content()
        encoded = base64.b64encode(content.encode() if isinstance(content, str) else content)
        # A new id makes the browser run the script again for the same file.
        element = _DOWNLOAD_TEMPLATE.format(uuid.uuid4().hex, file_name, mime, encoded.decode())
        st.html(str(element) + script.SCRIPT_TAG, unsafe_allow_javascript=True)
