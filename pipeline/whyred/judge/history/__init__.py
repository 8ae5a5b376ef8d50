"""Indexes and estimates over the stored results, which all detectors share."""
