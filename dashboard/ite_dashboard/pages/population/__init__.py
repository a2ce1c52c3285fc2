"""The Population page."""
