-- The daemon's side of the mesh.

-- What an agent asked of another hub or of a capability. Its job stands in the conversation until the answer does.
CREATE TABLE errands (
    job INTEGER PRIMARY KEY REFERENCES jobs,
    handoff TEXT NOT NULL,
    at REAL NOT NULL,
    granted INTEGER,  -- handoffs of the turn budget that went with it. Set as it starts.
    settled INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX unsettled_errands ON errands (job) WHERE NOT settled;

-- Work that this hub took from the mesh. `key` is also its conversation's channel.
CREATE TABLE visits (
    key TEXT PRIMARY KEY,
    handoff TEXT NOT NULL,
    at REAL NOT NULL,
    granted INTEGER NOT NULL DEFAULT 0,
    card INTEGER REFERENCES cards,  -- which asks whether a private answer may leave
    status TEXT,
    answer TEXT,
    settled INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX visits_by_time ON visits (at);
CREATE INDEX unsettled_visits ON visits (key) WHERE NOT settled;

-- The jobs of each mission that is under way, and whether their end was announced.
CREATE TABLE mission_jobs (
    job INTEGER PRIMARY KEY REFERENCES jobs,
    mission INTEGER NOT NULL,
    ended INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX mission_jobs_by_mission ON mission_jobs (mission);

CREATE TABLE mesh_outbox (id INTEGER PRIMARY KEY, channel TEXT NOT NULL, event TEXT NOT NULL, once TEXT NOT NULL);
