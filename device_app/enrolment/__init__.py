"""A device's place in a run: joining, leaving, and telling a home from a copy of it."""
