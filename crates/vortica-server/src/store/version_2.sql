-- From format 1 to format 2. The hashes are then filled in.

-- A hash of the request's input or, once it is done, of its proof.
ALTER TABLE requests ADD COLUMN contents BLOB;
-- The end of what a failed guest has printed.
ALTER TABLE requests ADD COLUMN prints TEXT;
-- A hash of the columns that say what is asked and what has come of it.
ALTER TABLE requests ADD COLUMN checksum BLOB;

CREATE INDEX requests_by_label ON requests (label, number);

-- How often in a row the service has died while it was loading a program.
CREATE TABLE loads (
    program TEXT PRIMARY KEY REFERENCES programs ON DELETE CASCADE,
    begun INTEGER NOT NULL
) STRICT;

PRAGMA user_version = 2;
