"""Initial factors, written against the backend protocol."""
