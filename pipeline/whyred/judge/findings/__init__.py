"""Keeping, opening, revising and closing findings, and their evidence."""
