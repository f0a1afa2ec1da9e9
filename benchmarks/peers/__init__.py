"""Other libraries on Edgewit's workloads. Each runs in its own venv, and Flower and pfl are confined."""
