"""General utilities with no dependency on the domain or statistics modules."""
