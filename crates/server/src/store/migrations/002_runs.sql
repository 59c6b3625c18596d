-- Where each sync's schedule stands, as JSON.
CREATE TABLE standings (
    sync TEXT PRIMARY KEY,
    document TEXT NOT NULL
) STRICT;

-- A run as the API shows it. Its log is apart, so that a list of runs need not read it.
CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    sync TEXT NOT NULL,
    document TEXT NOT NULL,
    log TEXT NOT NULL DEFAULT '[]'
) STRICT;

CREATE INDEX runs_by_sync ON runs (sync, id);

-- The rows that were stored in each hour since 1970.
CREATE TABLE activity (
    hour INTEGER NOT NULL,
    sync TEXT NOT NULL,
    rows INTEGER NOT NULL,
    PRIMARY KEY (hour, sync)
) STRICT, WITHOUT ROWID;
