"""Aggregations: how the answers to a query reach the coordinator, and become one total."""
