"""Failures that depend on which test ran before."""
