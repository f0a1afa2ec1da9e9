"""Schedules: who is asked, and when a batch of answers closes."""
