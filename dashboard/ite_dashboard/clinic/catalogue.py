"""Load the locked models of a directory, and reload those whose files change."""

import logging
import threading
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from ite_core.errors import InputError
from ite_core.model import Model
from ite_core.study.card import Card
from ite_dashboard.clinic.settings import Principal
from ite_dashboard.session.loading import read_model
from ite_dashboard.session.state import StudyContext

_logger = logging.getLogger(__name__)
_FileSignature = tuple[Path, int, int, int, int]


@dataclass(frozen=True)
class ServedModel:
    name: str  # the file name's stem
    opened: StudyContext
    model: Model
    card: Card

    @property
    def overdue_message(self) -> str:
        """The error message if the review date has passed, otherwise an empty string."""
        review_date = self.card.review_date
        if self.card.overdue(date.today()):
            return (
                f"This model was due for review by {review_date}, so it gives no figures. "
                "Ask its analyst for a reviewed version."
            )
        return ""


class ModelCatalogue:
    """A cache of models by file signature. If `model_file` is given, `directory` is ignored."""

    def __init__(self, directory: Path, model_file: Path | None = None) -> None:
        self._directory, self._model_file = directory, model_file
        self._cache: dict[_FileSignature, ServedModel | None] = {}
        self._lock = threading.Lock()

    def get_models(self, principal: Principal) -> dict[str, ServedModel]:
        return {served.name: served for served in self.refresh() if principal.can_use(served.name)}

    def refresh(self) -> list[ServedModel]:
        with self._lock:
            self._cache = {
                signature: self._cache[signature]
                if signature in self._cache
                else _try_read_model(signature[0])
                for signature in self._list_signatures()
            }
            return [served for served in self._cache.values() if served]

    def get_revision(self) -> Hashable:
        """Return a value that changes with the date or any model file, without reading one."""
        return date.today(), *self._list_signatures()

    def _list_signatures(self) -> list[_FileSignature]:
        signatures = []
        for path in (
            [self._model_file] if self._model_file else sorted(self._directory.glob("[!.]*.ite"))
        ):
            with suppress(OSError):  # deleted since the directory was listed
                stat = path.stat()
                signatures.append(
                    (path, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
                )
        return signatures


def read_served_model(path: Path) -> ServedModel:
    opened = read_model(path, is_locked=True)
    model = opened.model
    if model is None or model.card is None:
        raise InputError(f"{path} is not locked. Lock it on the Models page.")
    model.card.check()  # an older file's review date could be any text
    return ServedModel(path.stem, opened, model, model.card)


def _try_read_model(path: Path) -> ServedModel | None:
    try:
        return read_served_model(path)
    except InputError as error:
        _logger.warning("%s is not offered: %s", path.name, error)
    except Exception as error:  # one unreadable file must not affect the other models
        _logger.warning("%s is not offered: it failed with %s.", path.name, type(error).__name__)
    return None
