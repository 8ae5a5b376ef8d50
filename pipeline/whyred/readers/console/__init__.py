"""Test results inside console output."""
