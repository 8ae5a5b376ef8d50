"""Counts of results over rolling windows of time."""
