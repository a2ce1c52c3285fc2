"""Migration of stored content to the current format, one version at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

from ite_core.errors import InputError


@dataclass(frozen=True)
class Format[Content]:
    """A versioned format. `migrations[0]` converts version 1 to 2; released ones never change."""

    migrations: Sequence[Callable[[Content], Content]]

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    def compose_migrations(self, version: object, source_name: str) -> Callable[[Content], Content]:
        """Return the migration from `version` to the current one.

        An unsupported `version` raises an InputError whose message starts with `source_name`.
        """
        if type(version) is not int or not 1 <= version <= self.version:
            raise InputError(
                f"{source_name} has format version {version!r}, and this release reads up to "
                f"{self.version}. Upgrade ite-core to open it."
            )
        steps = self.migrations[version - 1 :]
        return lambda content: reduce(lambda migrated, step: step(migrated), steps, content)
