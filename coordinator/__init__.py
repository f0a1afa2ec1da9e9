"""The coordinator: a live run's runner, its store, the HTTP API and the dashboard."""
