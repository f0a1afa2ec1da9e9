"""The model that bundles are exported from."""

import runpy


def save_tiny_model(source, folder):
    """By the release's own recipe, so that the release can always export it."""
    return str(runpy.run_path(f"{source}/tests/tiny_model.py")["save_tiny_model"](folder))
