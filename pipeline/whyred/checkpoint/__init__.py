"""The stored form of the stages' state. Nothing here does I/O."""
