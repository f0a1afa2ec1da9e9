"""Durable files: SQLite stores with migrations, and folder locks."""
