"""Test results as OpenTelemetry spans."""
