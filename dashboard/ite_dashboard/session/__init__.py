"""The state of one browser tab, and the objects that tabs share."""
