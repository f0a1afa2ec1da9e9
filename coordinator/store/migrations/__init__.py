"""The steps that make the store, and that bring one of any earlier version up to date."""
