CREATE TABLE functions (
    job INTEGER NOT NULL,
    function INTEGER NOT NULL,
    library TEXT NOT NULL,
    name TEXT,                   -- as in the symbol table; NULL where that is stripped
    caller TEXT,                 -- for the C library's functions, the library that called
    PRIMARY KEY (job, function)
) WITHOUT ROWID;

-- One row per sampled address. From `kind` on, NULL where code is not decoded.
CREATE TABLE sites (
    job INTEGER NOT NULL,
    site INTEGER NOT NULL,
    function INTEGER NOT NULL,
    place INTEGER NOT NULL,      -- offset in the library's file
    pattern TEXT,                -- of an access to large data: irregular, strided or light
    kind TEXT,                   -- the blamed instruction: move, integer, float, divide,
                                 -- branch, sync, syscall or nop
    entered_indirectly INTEGER,  -- it begins a function, or a block that no direct jump leads to
    jumps_from INTEGER,          -- the place of a conditional branch that jumps to it
    falls_from INTEGER,          -- and of one that falls through to it
    near_total INTEGER,          -- the instructions around it, and how many are of each kind
    near_move INTEGER,
    near_integer INTEGER,
    near_float INTEGER,
    near_divide INTEGER,
    near_branch INTEGER,
    near_sync INTEGER,
    near_load INTEGER,
    near_store INTEGER,
    locals INTEGER,              -- of those, below the frame pointer; 0 if many registers are in use
    spills INTEGER,              -- or at the stack pointer
    scalars INTEGER,             -- floating-point arithmetic in its loop, on single values
    vectors INTEGER,             -- and on vectors
    vector_bits INTEGER,         -- of the widest
    is_plain INTEGER,            -- that loop reads memory, and has few branches and no recurrence
    spins INTEGER,               -- its loop only waits for another thread
    loop_total INTEGER,          -- the instructions of its loop if that is short, else those around
    loop_loads INTEGER,          -- how many of them load
    loop_stores INTEGER,
    adds INTEGER,                -- in floating point, as the next four
    subtracts INTEGER,
    multiplies INTEGER,
    fused INTEGER,               -- multiply-adds
    roots INTEGER,               -- square roots and their reciprocals
    shuffles INTEGER,            -- that rearrange a vector
    selects INTEGER,             -- minima, maxima, conditional moves and comparisons of data
    lookups INTEGER,             -- accesses at an index or a pointer that the loop has loaded
    block_depth INTEGER,         -- instructions between it and the start of its block, up to two;
                                 -- the three columns on how it is entered speak of that start
    follows_test INTEGER,        -- such a branch tests data, and not a counter
    stride INTEGER,              -- bytes from one turn's access to the next; 0 if it is at the
                                 -- same offset from the next of a table of pointers
    turn_bytes INTEGER,          -- that one turn of that access's loop moves
    turn_cycles INTEGER,         -- that it would take with all data in the nearest cache; estimated
    is_chained INTEGER,          -- the access's next address depends on what it loads
    sharing TEXT,                -- threads take turns in writing to its cache line: true or false
    PRIMARY KEY (job, site)
) WITHOUT ROWID;

-- Timer samples of user code. Their rate varies: weigh them by the tick's usage.user_us.
CREATE TABLE samples (
    job INTEGER NOT NULL,
    tick INTEGER NOT NULL,
    site INTEGER NOT NULL,
    samples INTEGER NOT NULL,
    reach_kb INTEGER,            -- the data that the site touches; negative: at most so much
    PRIMARY KEY (job, tick, site)
) WITHOUT ROWID;

-- The data that a tick's busiest sites range over together.
CREATE TABLE footprints (
    job INTEGER NOT NULL,
    tick INTEGER NOT NULL,
    footprint_kb INTEGER NOT NULL,
    PRIMARY KEY (job, tick)
) WITHOUT ROWID;

CREATE VIEW function_samples AS
SELECT job, library, name AS function, sum(samples.samples) AS samples
FROM samples JOIN sites USING (job, site) JOIN functions USING (job, function)
GROUP BY job, library, name;
