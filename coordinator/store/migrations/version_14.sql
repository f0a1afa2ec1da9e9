-- A device's public keys for sums, and the fewest devices that it will be summed with.
ALTER TABLE devices ADD COLUMN keys BLOB;
ALTER TABLE devices ADD COLUMN floor INTEGER NOT NULL DEFAULT 3;
CREATE INDEX devices_with_floors ON devices (id) WHERE floor > 3;

ALTER TABLE tasks DROP COLUMN brief
