"""The mathematics: bundles, the encoder, the head, training and personalisation."""

import os

# onnxruntime reads this once, when it is first imported, and every route to it passes through here.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
