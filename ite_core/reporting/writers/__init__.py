"""Output formats: HTML, Word, plain text and CSV."""
