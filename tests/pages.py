"""Helpers that build a page's context and read the output of an `AppTest` run."""

import re
from html import unescape

import pandas as pd

from ite_dashboard.session.state import StudyContext


def make_context(model, study=None):
    return StudyContext(study, model, model.identity)


def find_widget(widgets, label):
    return next(widget for widget in widgets if widget.label.startswith(label))


def get_element_text(*groups):
    """Return the text of the elements in `groups`, without Markdown escapes."""
    text = " ".join(element.value for group in groups for element in group)
    return text.replace("\\", "").replace("\u2060", "")


def extract_html_text(html):
    """Return the visible text of `html`, on one line."""
    visible = re.sub(r"<(style|script)>.*?</\1>|<[^>]*>", " ", html, flags=re.DOTALL)
    return " ".join(unescape(visible).replace("\u2060", "").split())


def get_page_text(app):
    """Return all the text of a page, including that of its `st.html` elements."""
    assert not app.exception
    html_source = " ".join(element.proto.body for element in app.get("html"))
    groups = app.title, app.header, app.markdown, app.caption, app.info, app.warning, app.error
    return f"{get_element_text(*groups)} {extract_html_text(html_source)}"


def get_page_tables(app):
    """Return the tables in the page's `st.html` elements, as DataFrames."""

    def parse_row(row):
        matches = re.findall(r'data-heading="(.*?)">(.*?)</td>', row)
        return {extract_html_text(heading): extract_html_text(cell) for heading, cell in matches}

    bodies = [html.proto.body for html in app.get("html") if "<tbody>" in html.proto.body]
    return [pd.DataFrame(map(parse_row, body.split("<tr>")[2:])) for body in bodies]
