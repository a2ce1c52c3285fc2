"""Everything that only a model or study of an earlier format version needs.

These modules work on live records. `storage.migrations` rewrites stored records before they are
instantiated, and `workspace.migrations` upgrades a workspace's files.
"""
