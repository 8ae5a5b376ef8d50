"""A ticket for each group of flaky or broken tests."""
