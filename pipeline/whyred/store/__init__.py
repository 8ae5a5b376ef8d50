"""One project's results in memory. Nothing here does I/O or reads a clock."""
