-- From format 2 to format 3, which has two more kinds of proof. SQLite changes a column's check only by replacing the column.

ALTER TABLE requests ADD COLUMN any_kind TEXT NOT NULL DEFAULT 'stark';
UPDATE requests SET any_kind = kind;
ALTER TABLE requests DROP COLUMN kind;
ALTER TABLE requests RENAME COLUMN any_kind TO kind;

PRAGMA user_version = 3;
