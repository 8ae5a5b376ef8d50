"""`whyred run`: streaming the results that a command prints."""
