"""Labelled text in: users' files, public data sets and the bundled sample."""
