"""The only inline script that pages may run, and its Content Security Policy hash."""

import base64
import hashlib

from ite_core._util.resources import ASSETS_DIRECTORY

_SOURCE = (ASSETS_DIRECTORY / "page.js").read_text(encoding="utf-8")
SCRIPT_TAG = f"<script>{_SOURCE}</script>"
SCRIPT_HASH = f"sha256-{base64.b64encode(hashlib.sha256(_SOURCE.encode()).digest()).decode()}"
