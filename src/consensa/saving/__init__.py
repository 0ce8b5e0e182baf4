"""The saved file: its schema, and migrations."""
