"""Display of input errors."""

from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from ite_core.errors import InputError
from ite_dashboard.components.text import escape_markdown


@contextmanager
def display_input_errors() -> Iterator[None]:
    """Catch an InputError, display it as plain text, and continue after the block.

    The router wraps each page in this. A fragment needs its own, as `@display_input_errors()`.
    """
    try:
        yield
    except InputError as error:
        st.error(escape_markdown(error), icon=":material/error:")
