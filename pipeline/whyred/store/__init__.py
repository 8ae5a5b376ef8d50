"""What the stages remember, and how it is stored. Nothing here does I/O or reads a clock."""
