"""The public data sets and the bundled sample."""
