-- As version_11.sql. A row that is moved in from another database keeps its numbers.
ALTER TABLE devices ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;
ALTER TABLE devices ADD COLUMN reported INTEGER NOT NULL DEFAULT 0;
UPDATE devices SET revision = id, reported = id;
CREATE INDEX devices_by_revision ON devices (revision);
CREATE INDEX devices_by_reported ON devices (reported);
CREATE INDEX devices_that_left ON devices (id) WHERE state = 'left';

CREATE FUNCTION revise_device() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    new.revision := (SELECT coalesce(max(revision), 0) + 1 FROM devices); RETURN new; END $$;
CREATE FUNCTION report_device() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    new.reported := (SELECT coalesce(max(reported), 0) + 1 FROM devices); RETURN new; END $$;

CREATE TRIGGER device_added BEFORE INSERT ON devices FOR EACH ROW
WHEN (new.revision = 0) EXECUTE FUNCTION revise_device();
CREATE TRIGGER device_first_reported BEFORE INSERT ON devices FOR EACH ROW
WHEN (new.reported = 0) EXECUTE FUNCTION report_device();

CREATE TRIGGER device_changed BEFORE UPDATE ON devices FOR EACH ROW
WHEN (new.revision = old.revision) EXECUTE FUNCTION revise_device();

CREATE TRIGGER device_reported BEFORE UPDATE ON devices FOR EACH ROW
WHEN ((new.hardware, new.cost, new.metrics, new.bench, new.revoked)
    IS DISTINCT FROM (old.hardware, old.cost, old.metrics, old.bench, old.revoked))
EXECUTE FUNCTION report_device()
