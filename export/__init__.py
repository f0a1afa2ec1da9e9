"""Making ONNX: recipes, trimming, quantising and checking."""
