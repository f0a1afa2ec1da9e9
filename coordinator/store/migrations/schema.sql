-- One row. `record` is federation.run.Run as JSON.
CREATE TABLE run (record BLOB NOT NULL);

-- One row: the strategy's running averages, as safetensors.
CREATE TABLE momentum (tensors BLOB NOT NULL);

CREATE TABLE heads (
    sha256 TEXT PRIMARY KEY,
    round INTEGER NOT NULL,
    parent TEXT,
    bundle TEXT NOT NULL,
    data BLOB NOT NULL
);
CREATE INDEX heads_by_round ON heads (round);

-- A device is expected to check in at due_at, and counts as away from gone_at.
CREATE TABLE devices (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    nonce_hash TEXT NOT NULL,
    enrolled_at REAL NOT NULL,
    revoked INTEGER NOT NULL DEFAULT 0,
    state TEXT NOT NULL DEFAULT 'enrolled',
    reason TEXT NOT NULL DEFAULT '',
    bundle TEXT,
    seen_at REAL,
    due_at REAL NOT NULL DEFAULT 0,
    gone_at REAL NOT NULL DEFAULT 0,
    accepted INTEGER NOT NULL DEFAULT 0,
    refused INTEGER NOT NULL DEFAULT 0,
    late INTEGER NOT NULL DEFAULT 0,
    examples INTEGER,
    hardware TEXT,
    cost TEXT,
    metrics TEXT,
    bench TEXT
);

CREATE TABLE tokens (
    id TEXT PRIMARY KEY,
    role TEXT NOT NULL,
    secret_hash TEXT NOT NULL,
    expires_at REAL NOT NULL,
    device INTEGER REFERENCES devices
);
CREATE INDEX tokens_by_device ON tokens (device);

-- status is one of federation.ledger.TaskStatus. cost and metrics are the device's report, as JSON.
CREATE TABLE tasks (
    id TEXT PRIMARY KEY,
    round INTEGER NOT NULL,
    kind TEXT NOT NULL,
    device INTEGER NOT NULL REFERENCES devices,
    status TEXT NOT NULL DEFAULT 'pending',
    reason TEXT NOT NULL DEFAULT '',
    issued_at REAL NOT NULL,
    answered_at REAL,
    examples INTEGER,
    cost TEXT,
    metrics TEXT
);
CREATE INDEX tasks_by_round ON tasks (round, kind, status);
CREATE INDEX tasks_by_device ON tasks (device, round);

-- The open round's accepted uploads. They are deleted as it closes.
CREATE TABLE uploads (task TEXT PRIMARY KEY REFERENCES tasks, body BLOB NOT NULL);

-- `record` is federation.history.Round as JSON.
CREATE TABLE rounds (number INTEGER PRIMARY KEY, record TEXT NOT NULL)
