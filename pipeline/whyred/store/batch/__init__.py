"""Results in columns, as the dedup stage hands them to the judge stage."""
