"""The two modules that a reader written for the first release imports. See `whyred.readers`."""
