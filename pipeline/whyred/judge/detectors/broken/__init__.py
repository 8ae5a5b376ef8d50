"""Tests that fail wherever they run."""
