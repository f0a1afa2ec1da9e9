"""Chat exports, of which only what people wrote is text."""
