"""Numeric tolerances that are nearly used up, or were raised."""
