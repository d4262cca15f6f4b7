CREATE TABLE jobs (
    id INTEGER PRIMARY KEY,
    uuid TEXT NOT NULL UNIQUE,  -- the same in every copy, so that merging twice changes nothing
    name TEXT NOT NULL,
    origin TEXT NOT NULL,       -- run, attach, daemon, or the tool whose file was imported
    command TEXT,
    host TEXT,
    user TEXT,
    started_at REAL,            -- Unix time
    elapsed_s REAL,
    exit_code INTEGER,          -- negative: the signal that ended it
    cpus REAL,                  -- CPUs allotted: the affinity mask, or a smaller quota
    memory_limit INTEGER,       -- bytes
    peak_memory INTEGER,        -- bytes
    finished INTEGER NOT NULL,  -- 0 while recording, and when the recording was cut short
    ended TEXT                  -- exit, signal, out-of-memory, timeout, cancelled or node-failure
);

CREATE TABLE facts (
    job INTEGER NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,        -- JSON
    PRIMARY KEY (job, key)
);

-- Every series refers to these intervals. A tick lasts from the end of the one before it.
CREATE TABLE ticks (
    job INTEGER NOT NULL,
    tick INTEGER NOT NULL,      -- 0, 1, 2, ...
    end_us INTEGER NOT NULL,    -- since the job started
    PRIMARY KEY (job, tick)
) WITHOUT ROWID;

-- What was not measured, and other things that a reader of the verdict must know.
CREATE TABLE notes (
    job INTEGER NOT NULL,
    source TEXT NOT NULL,
    text TEXT NOT NULL,
    state TEXT NOT NULL,        -- unsupported, denied, busy, invalid, failed, or remark
    PRIMARY KEY (job, source, text)
) WITHOUT ROWID;
