# The hook goes through the launcher, so it runs the pinned tools and the same checks as CI.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy and the import rules
        entry: python scripts/run.py lint
        language: python
        files: \.py$|^pyproject\.toml$
        pass_filenames: false
      - id: docs
        name: strict build of the manual
        entry: python scripts/run.py docs
        language: python
        files: \.(md|rst)$|^docs/
        pass_filenames: false
