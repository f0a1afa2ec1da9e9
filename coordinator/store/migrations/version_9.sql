-- `news` is set until a device has been asked to train on what is new, and a `silent` one cannot report any.
ALTER TABLE devices ADD COLUMN news INTEGER NOT NULL DEFAULT 1;
ALTER TABLE devices ADD COLUMN silent INTEGER NOT NULL DEFAULT 1;

-- How many of the changes to the run's labels a device knows of.
ALTER TABLE devices ADD COLUMN label_changes INTEGER NOT NULL DEFAULT 0;

CREATE TABLE stand_ins (
    device INTEGER PRIMARY KEY REFERENCES devices,
    round INTEGER NOT NULL,
    examples INTEGER NOT NULL,
    tensors BLOB NOT NULL
)
