-- What a task of a sum tells its device: protocol.messages.Brief as JSON, until its phase ends.
ALTER TABLE tasks ADD COLUMN brief TEXT;

-- How many noisy sums a device has been asked into.
ALTER TABLE devices ADD COLUMN noisy_sums INTEGER NOT NULL DEFAULT 0;

-- One row while a sum is open. `record` is federation.secure.phases.Transcript as MessagePack.
CREATE TABLE transcript (record BLOB NOT NULL)
