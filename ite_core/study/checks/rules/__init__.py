"""The rules that `check_study` runs. They yield findings and refuse nothing."""
