"""Reports in JSON: CTRF and whyred's own events."""
