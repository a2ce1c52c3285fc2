"""Frozen algorithms of format version 1, which its models and studies still depend on."""

# Registers the record tags that a model file of this version holds.
from ite_core.migrations.version_1 import shrinkage  # noqa: F401
