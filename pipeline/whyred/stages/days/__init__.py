"""Daily totals: what red runs cost, by cause and by subject."""
