-- At most one row: the protocol.defaults.Defaults that the run began with, as JSON.
CREATE TABLE defaults (record BLOB NOT NULL);

-- `momentum` holds any strategy's state, so it says whose.
ALTER TABLE momentum ADD COLUMN strategy TEXT;

-- What a strategy's device half remembers on each simulated device, as safetensors.
CREATE TABLE simulated_memories (device TEXT PRIMARY KEY, tensors BLOB NOT NULL)
