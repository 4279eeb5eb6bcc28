-- Times are seconds since the epoch. `labels` is "<origin> <audience>".

CREATE TABLE messages (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation TEXT NOT NULL,
    id TEXT NOT NULL,
    author TEXT NOT NULL,
    addressee TEXT,
    text TEXT NOT NULL,
    labels TEXT NOT NULL,
    at REAL NOT NULL,
    job INTEGER REFERENCES jobs,
    -- The rest is for attachments.
    part_of INTEGER REFERENCES messages,
    form TEXT,
    unopened TEXT,  -- how to fetch it, until that is done
    media TEXT,
    media_type TEXT,
    UNIQUE (conversation, id)
);
CREATE INDEX messages_in_order ON messages (conversation, seq);
CREATE INDEX messages_by_whole ON messages (part_of) WHERE part_of IS NOT NULL;
CREATE INDEX messages_by_job ON messages (job) WHERE job IS NOT NULL;
CREATE INDEX messages_addressed ON messages (conversation, addressee, seq) WHERE addressee IS NOT NULL;

CREATE TABLE conversations (
    key TEXT PRIMARY KEY,
    starts_after INTEGER NOT NULL DEFAULT 0,  -- no turn sees messages up to this seq
    handoffs INTEGER NOT NULL DEFAULT 0,      -- asked for since the owner last addressed an agent
    pruned_until REAL NOT NULL DEFAULT 0,     -- the time of the owner's newest message that was pruned
    last_agent TEXT,
    issue TEXT NOT NULL DEFAULT '',           -- the URL of the one that it is about
    awaits TEXT NOT NULL DEFAULT '',          -- the command that its next message is for, until awaits_until
    awaits_until REAL NOT NULL DEFAULT 0,
    awaits_card INTEGER REFERENCES cards      -- and only while this waits
) WITHOUT ROWID;

CREATE TABLE transcripts (
    conversation TEXT NOT NULL,
    agent TEXT NOT NULL,
    session TEXT,
    message TEXT,
    tokens INTEGER,
    seen INTEGER NOT NULL,
    labels TEXT NOT NULL,
    used_at REAL NOT NULL,
    exposure TEXT NOT NULL,  -- a new random value whenever outside material reaches it
    holds TEXT NOT NULL,     -- the keys of the entries and recalled lines in it
    PRIMARY KEY (conversation, agent)
) WITHOUT ROWID;

CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation TEXT NOT NULL,
    message INTEGER NOT NULL REFERENCES messages,
    agent TEXT NOT NULL,
    labels TEXT NOT NULL,
    exposure TEXT NOT NULL DEFAULT '',
    priority REAL NOT NULL,
    parent INTEGER REFERENCES jobs,  -- the job that handed this one off
    lead INTEGER REFERENCES jobs,    -- the job whose turn took this one in
    workflow TEXT NOT NULL DEFAULT '',  -- it runs this instead of a turn, and waits in no agent's line
    form TEXT NOT NULL DEFAULT '',   -- the JSON schema of a workflow's turn
    seat TEXT,                       -- in a Council round, where a job waits for its parent
    state TEXT NOT NULL DEFAULT 'queued' CHECK (state IN ('queued', 'running', 'replied', 'done')),
    outcome TEXT CHECK (outcome IN ('succeeded', 'failed', 'stopped')),
    attempts INTEGER NOT NULL DEFAULT 0,
    due_at REAL NOT NULL DEFAULT 0,
    stopping INTEGER NOT NULL DEFAULT 0,
    restarting INTEGER NOT NULL DEFAULT 0,
    UNIQUE (message, agent, workflow)
);
CREATE UNIQUE INDEX one_job_at_a_time ON jobs (conversation, agent)
    WHERE state IN ('running', 'replied') AND workflow = '';
CREATE INDEX open_jobs ON jobs (conversation, agent, id) WHERE state != 'done';
CREATE INDEX jobs_by_parent ON jobs (parent) WHERE parent IS NOT NULL;
CREATE INDEX jobs_by_lead ON jobs (lead) WHERE lead IS NOT NULL;

-- What a workflow has done so far, as JSON.
CREATE TABLE steps (job INTEGER NOT NULL REFERENCES jobs, name TEXT NOT NULL, result TEXT NOT NULL, PRIMARY KEY (job, name));

CREATE TABLE schedules (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation TEXT NOT NULL,
    agent TEXT NOT NULL,
    text TEXT NOT NULL,
    is_task INTEGER NOT NULL,  -- a turn for the agent, not a plain reminder
    cron TEXT NOT NULL,
    due_at REAL NOT NULL,
    labels TEXT NOT NULL
);
CREATE INDEX schedules_by_time ON schedules (due_at);

-- The entries of the daily logs. One keeps its text only until its log has it.
CREATE TABLE entries (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT NOT NULL,
    agent TEXT NOT NULL,
    conversation TEXT NOT NULL,
    speaker TEXT NOT NULL,
    labels TEXT NOT NULL,
    at REAL NOT NULL,
    text TEXT,
    log TEXT,  -- its path in the home
    flushed INTEGER NOT NULL,
    retry_at REAL NOT NULL DEFAULT 0,  -- after a flush that failed
    UNIQUE (key, agent)
);
CREATE INDEX entries_unlogged ON entries (seq) WHERE log IS NULL;
CREATE INDEX entries_unflushed ON entries (conversation, at) WHERE NOT flushed;

-- Concepts that wait for the gate.
CREATE TABLE proposals (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    slug TEXT NOT NULL,
    summary TEXT NOT NULL,
    evidence TEXT NOT NULL,  -- JSON: [[quote, source], ...]
    labels TEXT NOT NULL,
    article TEXT NOT NULL,
    tries INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE actions (
    job INTEGER NOT NULL REFERENCES jobs,
    position INTEGER NOT NULL,
    request TEXT NOT NULL,
    key TEXT NOT NULL UNIQUE,
    at REAL NOT NULL,
    card INTEGER REFERENCES cards,  -- whose tap let it run
    started_at REAL,
    ok INTEGER,
    receipt TEXT,
    PRIMARY KEY (job, position)
);
CREATE INDEX actions_by_card ON actions (card) WHERE card IS NOT NULL;

CREATE TABLE cards (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    job INTEGER NOT NULL UNIQUE REFERENCES jobs,
    text TEXT NOT NULL,
    details TEXT NOT NULL,
    widens INTEGER NOT NULL,
    for_digest INTEGER NOT NULL DEFAULT 0,  -- it has not been posted yet
    state TEXT NOT NULL DEFAULT 'waiting' CHECK (state IN ('waiting', 'approved', 'done', 'rejected')),
    decided_by TEXT,
    decided_at REAL
);
CREATE INDEX cards_by_state ON cards (state);

-- "Allow more like this". An exposure belongs to one transcript, and so to one agent.
CREATE TABLE allowances (
    exposure TEXT NOT NULL,
    action TEXT NOT NULL,
    repo TEXT NOT NULL,
    card INTEGER NOT NULL REFERENCES cards,
    PRIMARY KEY (exposure, action, repo)
) WITHOUT ROWID;

-- Tool calls that a job may make once.
CREATE TABLE grants (job INTEGER NOT NULL REFERENCES jobs, call TEXT NOT NULL, action TEXT NOT NULL, PRIMARY KEY (job, call));

-- What agents wrote, by a file's folded path, a file's digest or a GitHub URL.
CREATE TABLE written (name TEXT PRIMARY KEY, labels TEXT NOT NULL) WITHOUT ROWID;

-- URLs that no model composed or, with `page`, that a model says it found there.
CREATE TABLE urls (digest BLOB PRIMARY KEY, page TEXT) WITHOUT ROWID;

CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation TEXT NOT NULL,
    job INTEGER REFERENCES jobs,
    card INTEGER REFERENCES cards,
    agent TEXT,
    kind TEXT NOT NULL,
    text TEXT NOT NULL,
    progress TEXT NOT NULL DEFAULT '',
    final INTEGER NOT NULL,
    has_file INTEGER NOT NULL DEFAULT 0,
    delivered INTEGER NOT NULL DEFAULT 0,  -- its transport has taken it
    printed INTEGER NOT NULL DEFAULT 0     -- a terminal has shown it
);
CREATE UNIQUE INDEX one_draft_a_job ON outbox (job) WHERE NOT final;
CREATE INDEX outbox_by_job ON outbox (job);
CREATE INDEX outbox_by_card ON outbox (card) WHERE card IS NOT NULL;
CREATE INDEX outbox_reminders ON outbox (conversation, id) WHERE kind IN ('reminder', 'snoozed');
CREATE INDEX outbox_waiting ON outbox (id) WHERE final AND NOT delivered;
CREATE INDEX outbox_unprinted ON outbox (conversation, id) WHERE NOT printed;

-- Kept until its post is delivered.
CREATE TABLE uploads (post INTEGER PRIMARY KEY REFERENCES outbox, name TEXT NOT NULL, voice INTEGER NOT NULL, data BLOB NOT NULL);

-- The platform messages that show a post. A row without `message` is a send whose result is unknown.
CREATE TABLE parts (
    post INTEGER NOT NULL REFERENCES outbox,
    position INTEGER NOT NULL,
    nonce TEXT NOT NULL,
    started_at REAL NOT NULL,
    text TEXT NOT NULL,
    look TEXT NOT NULL,  -- a digest of all that it shows
    sender TEXT NOT NULL,
    message TEXT,
    PRIMARY KEY (post, position)
);
CREATE INDEX parts_by_message ON parts (message);

CREATE TABLE children (pid INTEGER PRIMARY KEY, started_at REAL NOT NULL);

CREATE TABLE marks (key TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID;

CREATE TABLE conditions (
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    state TEXT NOT NULL,
    detail TEXT NOT NULL,
    succeeded_at REAL,
    failed_at REAL,
    failures INTEGER NOT NULL,
    since REAL NOT NULL,
    PRIMARY KEY (kind, name)
) WITHOUT ROWID;

-- The conditions that the owner was alerted to, until the all-clear.
CREATE TABLE alarms (
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    post INTEGER NOT NULL REFERENCES outbox ON DELETE CASCADE,
    PRIMARY KEY (kind, name)
) WITHOUT ROWID;

CREATE TABLE usage (
    at REAL NOT NULL,
    agent TEXT NOT NULL,
    input INTEGER NOT NULL,
    cached INTEGER NOT NULL,
    output INTEGER NOT NULL
);
CREATE INDEX usage_by_time ON usage (at);
