"""Making ONNX: recipes, trimming, quantising and checking."""

import os

# Each library reads its switch when it is first imported, which nothing here does until an export starts.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

from .pipeline import ExportResult, export_bundle

__all__ = ["ExportResult", "export_bundle"]
