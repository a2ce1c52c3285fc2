"""The sections that pages and reports share."""
