"""The `ite` command. Each command imports heavy modules lazily, so that `--help` is fast."""
