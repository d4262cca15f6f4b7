-- The programs and libraries that frames lie in.
CREATE TABLE modules (
    job INTEGER NOT NULL,
    module INTEGER NOT NULL,
    path TEXT NOT NULL,          -- or a name in brackets, for code that is in no file
    build TEXT,                  -- its build id, or `crc-` and a sum of its first 4 KiB
    pid INTEGER,                 -- for generated code, its process
    PRIMARY KEY (job, module)
) WITHOUT ROWID;

-- Native frames. Python's, and the program's name that heads a stack, have only `frame_lines`.
CREATE TABLE frames (
    job INTEGER NOT NULL,
    frame INTEGER NOT NULL,
    module INTEGER NOT NULL,
    place INTEGER NOT NULL,      -- offset in the module's file: of a caller, inside its call; in
                                 -- an installed module, the start of the function
    PRIMARY KEY (job, frame)
) WITHOUT ROWID;

CREATE TABLE symbols (
    job INTEGER NOT NULL,
    symbol INTEGER NOT NULL,
    name TEXT NOT NULL,          -- the function's, as its author wrote it
    file TEXT,
    is_own INTEGER NOT NULL,     -- the user's code, and not the system's or a package's
    PRIMARY KEY (job, symbol)
) WITHOUT ROWID;

-- What a frame is in the source: several rows where functions were inlined, outermost first.
CREATE TABLE frame_lines (
    job INTEGER NOT NULL,
    frame INTEGER NOT NULL,
    depth INTEGER NOT NULL,
    symbol INTEGER NOT NULL,
    line INTEGER,
    PRIMARY KEY (job, frame, depth)
) WITHOUT ROWID;

-- A tree of calls: a stack is its innermost frame on top of its caller's stack.
CREATE TABLE stacks (
    job INTEGER NOT NULL,
    stack INTEGER NOT NULL,
    caller INTEGER NOT NULL,     -- always a lower number; 0 above a program's name
    frame INTEGER NOT NULL,      -- 0 stands for frames that are not known
    PRIMARY KEY (job, stack)
) WITHOUT ROWID;

CREATE TABLE waits (
    job INTEGER NOT NULL,
    wait INTEGER NOT NULL,
    kind TEXT NOT NULL,          -- file, socket, pipe, lock, sleep, child or gpu
    target TEXT,
    file_system TEXT,
    call TEXT,                   -- the system call; 'for workers' at a line that waits for a pool
    is_beside INTEGER NOT NULL,  -- another thread ran meanwhile, so the job did not wait
    calls INTEGER,               -- reads and writes of the waiting threads, and their bytes
    bytes INTEGER,
    PRIMARY KEY (job, wait)
) WITHOUT ROWID;

-- Timer samples have a site. Looks at a job in which no thread ran have a wait. Looks at a running
-- thread have neither. Each of the three has its own rate, which varies.
CREATE TABLE stack_samples (
    job INTEGER NOT NULL,
    tick INTEGER NOT NULL,
    stack INTEGER NOT NULL,
    site INTEGER NOT NULL,
    wait INTEGER NOT NULL,
    samples INTEGER NOT NULL,
    PRIMARY KEY (job, tick, stack, site, wait)
) WITHOUT ROWID;
