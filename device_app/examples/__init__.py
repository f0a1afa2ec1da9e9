"""Examples in bulk, on their way in and out."""
