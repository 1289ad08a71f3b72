"""`watch()`, and what it found as text, HTML and JSON."""
