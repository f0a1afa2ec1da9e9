-- A row's `revision` becomes the highest of all whenever it changes, and its `reported` does when its hardware,
-- cost, metrics, bench or revocation does. So a process can read just what has changed since it last looked.
ALTER TABLE devices ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;
ALTER TABLE devices ADD COLUMN reported INTEGER NOT NULL DEFAULT 0;
UPDATE devices SET revision = id, reported = id;
CREATE INDEX devices_by_revision ON devices (revision);
CREATE INDEX devices_by_reported ON devices (reported);
CREATE INDEX devices_that_left ON devices (id) WHERE state = 'left';

CREATE TRIGGER device_added AFTER INSERT ON devices WHEN new.revision = 0
BEGIN UPDATE devices SET revision = (SELECT max(revision) + 1 FROM devices),
    reported = (SELECT max(reported) + 1 FROM devices) WHERE id = new.id; END;

CREATE TRIGGER device_changed AFTER UPDATE ON devices WHEN new.revision = old.revision
BEGIN UPDATE devices SET revision = (SELECT max(revision) + 1 FROM devices) WHERE id = new.id; END;

CREATE TRIGGER device_reported AFTER UPDATE OF hardware, cost, metrics, bench, revoked ON devices
WHEN (new.hardware, new.cost, new.metrics, new.bench, new.revoked)
    IS NOT (old.hardware, old.cost, old.metrics, old.bench, old.revoked)
BEGIN UPDATE devices SET reported = (SELECT max(reported) + 1 FROM devices) WHERE id = new.id; END
