"""Detection of a file's text encoding."""

import chardet

from ite_core.errors import InputError

# Each further candidate misreads some short Western European files. With cp1250, "£" is often read
# as "Ł", so costs fail to parse. The list was chosen on the files of benchmarks/text_encodings.py.
_CANDIDATE_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"),
    *("cp932", "cp949", "gb18030"),
)


def detect_encoding(data: bytes) -> tuple[str, list[str]]:
    """Return the encoding of `data`, and a notice unless it is Unicode or ASCII."""
    # The only non-ASCII character may be in the last row, so chardet examines every byte.
    encoding = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=_CANDIDATE_ENCODINGS, prefer_superset=True
    )["encoding"]
    if encoding is None:
        raise InputError("The file is not text. Give it its own extension, or save it as CSV.")
    if encoding.lower().startswith("utf") or data.isascii():
        return encoding, []
    return encoding, [
        f"Read the text as {encoding}. If any letter looks wrong, save the file as UTF-8."
    ]
