"""Hosts and cards that fail tests which pass elsewhere."""
