"""Tests and hosts that have become slow."""
