"""The dedup stage, which validates results and drops duplicates."""
