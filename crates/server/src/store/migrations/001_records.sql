-- Resources, and whatever else is kept by name. A document is JSON, encrypted whole.
CREATE TABLE records (
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    document BLOB NOT NULL,
    PRIMARY KEY (kind, name)
) STRICT;

-- Which resource names which, so that none is deleted from under another.
CREATE TABLE uses (
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    used_kind TEXT NOT NULL,
    used_name TEXT NOT NULL,
    PRIMARY KEY (kind, name, used_kind, used_name),
    FOREIGN KEY (kind, name) REFERENCES records ON DELETE CASCADE
) STRICT;

CREATE INDEX uses_by_used ON uses (used_kind, used_name);
