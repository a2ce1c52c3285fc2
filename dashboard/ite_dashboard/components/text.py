"""Escaping of user text, since Streamlit renders most labels as Markdown, images included."""

import re

_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")
# Links and emoji are detected after unescaping, so a word joiner (U+2060) is inserted to break
# them. It also prevents a line break between a minus sign and a currency symbol.
_NEEDS_WORD_JOINER = re.compile(r":(?=\S)|@|www(?=\.)|−(?=[^\d\s])", re.IGNORECASE)
# Text with no Markdown syntax is left unescaped, since screen readers announce backslashes.
_PLAIN_TEXT = re.compile(r"(?i)(?!.*www\.)[^\W\d_](?:[^\W_]|[ (),./%'?;“”’]|[-_](?=[^\W_])|: )*")


def escape_markdown(text: object) -> str:
    """Return `text` on one line, with Markdown syntax escaped.

    Required for any label, caption, alert, metric, tab or radio option that contains user text or
    money (two dollar signs delimit a formula). Not required for `st.text`, `st.dataframe`, or the
    options of a selectbox or multiselect.
    """
    one_line = " ".join(str(text).split())
    if _PLAIN_TEXT.fullmatch(one_line):
        return one_line
    return _PUNCTUATION.sub(r"\\\g<0>", _NEEDS_WORD_JOINER.sub("\\g<0>\u2060", one_line))


def escape_label(text: str) -> str:
    """Escape a complete label, in which a single dollar sign cannot open a formula."""
    return text if _PLAIN_TEXT.fullmatch(text.replace("$", "", 1)) else escape_markdown(text)
