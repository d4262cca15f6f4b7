-- The other jobs that the daemon saw on the node meanwhile. Nothing here names them: whoever can
-- read their files too joins `neighbour` to jobs.uuid. Of many, it holds 32.
CREATE TABLE overlaps (
    job INTEGER NOT NULL,
    neighbour TEXT NOT NULL,
    start_us INTEGER NOT NULL,     -- since this job started
    end_us INTEGER NOT NULL,
    cpus INTEGER NOT NULL,         -- that the neighbour could use
    shared_cpus INTEGER NOT NULL,  -- that both could
    same_user INTEGER NOT NULL,
    PRIMARY KEY (job, neighbour)
) WITHOUT ROWID;
