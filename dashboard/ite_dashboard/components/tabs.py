"""Lazy tabs: only the selected tab's function runs."""

from collections.abc import Callable, Mapping
from typing import Any

import streamlit as st


def render_tabs(renderers: Mapping[str, Callable[..., None]], key: str, *arguments: Any) -> None:
    tabs = st.tabs(list(renderers), key=key, on_change="rerun")
    for tab, render in zip(tabs, renderers.values(), strict=True):
        if tab.open:
            with tab:
                render(*arguments)
