"""Shared terminal helpers: messages, a progress bar and output path validation."""

import io
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from ite_core._util.progress import Progress, ProgressUpdate
from ite_core.errors import InputError

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # all but tab and newline

if TYPE_CHECKING:
    from ite_core.reporting.sections.section import Section


def strip_unprintable(line: str) -> str:
    """Strip unprintable characters, which a terminal would interpret, from user-supplied text."""
    return "".join(filter(str.isprintable, line))


def print_sections(sections: Iterable[Section]) -> None:
    from ite_core.reporting.writers.plain_text import render_lines

    print("\n".join(map(strip_unprintable, render_lines(sections))))


def print_to_stderr(line: str) -> None:
    print(strip_unprintable(line), file=sys.stderr)


class SanitisedOutput(io.TextIOBase):
    """A UTF-8 wrapper of stdout that strips control characters only if it is a terminal."""

    def __init__(self, stream: TextIO) -> None:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8")  # whatever the locale, as --out files are
        self._stream = stream

    def write(self, text: str) -> int:
        try:
            self._stream.write(_CONTROL_CHARACTERS.sub("", text) if self._stream.isatty() else text)
            self._stream.flush()
        except OSError as error:
            # Otherwise Python flushes the buffer again at exit, and prints that failure.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
            if isinstance(error, BrokenPipeError):
                raise
            raise InputError(f"Cannot write the output: {error.strerror}.") from None
        return len(text)


@contextmanager
def show_progress_bar() -> Iterator[Progress]:
    """Yield a callback that draws a progress bar on stderr, if that is a terminal."""
    from tqdm import tqdm

    bar_format = "{percentage:3.0f}% {bar} {elapsed} {desc}"
    with tqdm(total=1.0, bar_format=bar_format, disable=None, leave=False) as bar:

        def update_bar(step: ProgressUpdate) -> None:
            bar.n = min(step.fraction, 1.0)
            bar.set_description_str(strip_unprintable(step.stage))

        yield update_bar


def check_output_path(output_path: Path | None, *inputs: Path | None) -> None:
    """Raise InputError, before any work, if `output_path` is invalid or is one of `inputs`."""
    if output_path is None:
        return
    if output_path.is_dir() or not output_path.parent.is_dir():
        raise InputError(f"Cannot write {output_path}: give a file name in a folder that exists.")
    if output_path.exists() and any(
        path and path.exists() and output_path.samefile(path) for path in inputs
    ):
        raise InputError(
            f"{output_path} is also an input, and would be lost. Choose another --out."
        )
