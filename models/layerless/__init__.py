"""The quick way to run a bundle that has no transformer layers."""
