"""What a failure's message says: its error, its signature, and what such errors suggest."""
