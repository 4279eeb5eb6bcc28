-- mesh.db. First, what this hub knows and has decided, whichever bus it is on.

CREATE TABLE facts (key TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID;

CREATE TABLE skipped (reason TEXT PRIMARY KEY, count INTEGER NOT NULL) WITHOUT ROWID;

-- The local registry. A row outlives its capability, so that an old registration cannot be played again.
CREATE TABLE known (
    mesh TEXT NOT NULL,                    -- a shell without REDIS_URL must not empty the daemon's copy
    id TEXT NOT NULL,
    capability TEXT,
    signed INTEGER NOT NULL DEFAULT 0,
    uses INTEGER NOT NULL DEFAULT 0,       -- by other hubs
    version INTEGER NOT NULL DEFAULT 0,    -- of the newest signed registration
    signed_at REAL NOT NULL DEFAULT 0,
    PRIMARY KEY (mesh, id)
);

CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    content_hash TEXT NOT NULL,
    network INTEGER NOT NULL,
    writes INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE recent_uses (seq INTEGER PRIMARY KEY, id TEXT NOT NULL, setting TEXT NOT NULL, at REAL NOT NULL);

-- How often each run of capabilities was used here, as a JSON array of ids. A run of one is a plain count.
CREATE TABLE sequences (
    ids TEXT PRIMARY KEY,
    count INTEGER NOT NULL,
    announced INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;

-- The rest is the bus, for when there is no Redis.

CREATE TABLE events (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    channel TEXT NOT NULL,
    message BLOB NOT NULL,
    once TEXT UNIQUE,
    at REAL NOT NULL
);
CREATE INDEX passing_events ON events (at) WHERE once IS NULL;

CREATE TABLE entries (list TEXT NOT NULL, name TEXT NOT NULL, message BLOB NOT NULL, PRIMARY KEY (list, name));

CREATE TABLE versions (seq INTEGER PRIMARY KEY, id TEXT NOT NULL, message BLOB NOT NULL);
CREATE INDEX versions_by_id ON versions (id);

CREATE TABLE handoffs (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    inbox TEXT NOT NULL,
    message BLOB NOT NULL,
    at REAL NOT NULL,
    holder TEXT,
    lease REAL NOT NULL DEFAULT 0,
    held_until REAL NOT NULL DEFAULT 0,
    attempt INTEGER NOT NULL DEFAULT 0,
    progress REAL NOT NULL DEFAULT 0,
    result BLOB
);
CREATE INDEX open_handoffs ON handoffs (inbox, seq) WHERE result IS NULL;
CREATE INDEX handoffs_by_age ON handoffs (at);
