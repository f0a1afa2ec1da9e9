-- Small records by name, as JSON. facts.py declares them.
CREATE TABLE facts (name TEXT PRIMARY KEY, value BLOB NOT NULL);

-- At most one row: the shared head to predict with, and the personal part fitted to it.
CREATE TABLE model (bundle TEXT NOT NULL, head BLOB NOT NULL, personal BLOB NOT NULL);

-- Ids are never reused, so that nothing cached under one can be taken for another text's.
CREATE TABLE texts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    text TEXT NOT NULL UNIQUE,
    validation INTEGER NOT NULL
);

-- A text may have several labels. `given` marks the owner's direct feedback, which overrules files.
CREATE TABLE examples (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    text INTEGER NOT NULL REFERENCES texts,
    label TEXT NOT NULL,
    given INTEGER NOT NULL,
    added_at REAL NOT NULL,
    UNIQUE (text, label)
);

-- Each vector is little-endian float32.
CREATE TABLE features (
    feature_id TEXT NOT NULL,
    text INTEGER NOT NULL REFERENCES texts,
    vector BLOB NOT NULL,
    UNIQUE (feature_id, text)
);

-- An upload waits here until the coordinator has answered it.
CREATE TABLE outbox (task TEXT PRIMARY KEY, examples INTEGER NOT NULL, body BLOB NOT NULL);

-- The latest requests that had a body. `times` counts a run of identical ones.
CREATE TABLE sent (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    sent_at REAL NOT NULL,
    request TEXT NOT NULL,
    bytes INTEGER NOT NULL,
    body BLOB,
    times INTEGER NOT NULL DEFAULT 1
)
