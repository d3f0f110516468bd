-- Format 1 of the service's store. Times are seconds since 1970. Large values come last in a row or have a
-- table of their own, so that reading and updating the rest does not touch them.

-- The files of a registration, as they were sent.
CREATE TABLE programs (
    id TEXT PRIMARY KEY,
    -- A hash of all that decides the program's keys.
    keys_id TEXT NOT NULL,
    log_stacked_height INTEGER,
    config BLOB,
    agg_prefix_pk BLOB,
    program BLOB NOT NULL
) STRICT;

CREATE TABLE requests (
    -- The order of submission.
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    -- A request that is being proved is stored as queued, which is what it becomes if the service dies.
    state TEXT NOT NULL CHECK (state IN ('queued', 'done', 'failed', 'cancelled')),
    program TEXT NOT NULL,
    kind TEXT NOT NULL CHECK (kind IN ('app', 'stark')),
    label TEXT,
    priority INTEGER NOT NULL,
    max_instructions INTEGER,
    idempotency_key TEXT UNIQUE,
    -- With that key: a hash of the program, the kind and the input.
    fingerprint BLOB,
    attempts INTEGER NOT NULL DEFAULT 0,
    submitted_at REAL NOT NULL,
    deadline_at REAL,
    started_at REAL,
    ended_at REAL,
    -- JSON objects, with the fields that the HTTP interface shows.
    run TEXT,
    error TEXT
) STRICT;

CREATE INDEX requests_by_turn ON requests (state, priority DESC, number);
CREATE INDEX requests_by_end ON requests (ended_at);

-- Removed when the request ends.
CREATE TABLE inputs (
    request INTEGER PRIMARY KEY REFERENCES requests ON DELETE CASCADE,
    is_json INTEGER NOT NULL,
    bytes BLOB NOT NULL
) STRICT;

-- Each is a proof file of OpenVM 2.0.
CREATE TABLE proofs (
    request INTEGER PRIMARY KEY REFERENCES requests ON DELETE CASCADE,
    bytes BLOB NOT NULL
) STRICT;

PRAGMA user_version = 1;
