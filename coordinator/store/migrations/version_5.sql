-- A device that has a training task in hand shows as training until then. Any other word from it clears this.
ALTER TABLE devices ADD COLUMN training_until REAL NOT NULL DEFAULT 0
