"""`python -m edgewit.cli`, which child processes use because it needs nothing on PATH."""

from .main import main

main()
