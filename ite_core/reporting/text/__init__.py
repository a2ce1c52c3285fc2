"""Results formatted as plain text. The caller escapes the text before rendering it."""
