"""Schedules: who is asked, and when a phase is over."""
