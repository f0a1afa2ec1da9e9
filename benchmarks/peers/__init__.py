"""Other federated learning libraries on Edgewit's workload. Each runs in its own venv, confined."""
