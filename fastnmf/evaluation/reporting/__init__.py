"""`Results` as text, figures, JSON and HTML."""
