-- The kernel's accounting of the whole job, per tick. NULL: not measured.
CREATE TABLE usage (
    job INTEGER NOT NULL,
    tick INTEGER NOT NULL,
    user_us INTEGER,
    system_us INTEGER,
    cpu_wait_us INTEGER,     -- ready but not running, summed over threads
    disk_wait_us INTEGER,    -- wall time with no thread ready and one blocked; an estimate
    read_bytes INTEGER,      -- from and to storage
    write_bytes INTEGER,
    moved_bytes INTEGER,     -- through read and write calls: page cache, pipes and sockets too
    minor_faults INTEGER,
    major_faults INTEGER,
    switches INTEGER,
    memory_kb INTEGER,       -- needed at the end of the tick: shared pages once, and no cache
    threads INTEGER,         -- alive at the end of the tick
    active_threads INTEGER,  -- running or ready for at least a tenth of the tick
    mapped_kb INTEGER,       -- within its reach besides: mapped files, and what others share with it
    PRIMARY KEY (job, tick)
) WITHOUT ROWID;

CREATE VIEW usage_by_time AS
SELECT jobs.name, ticks.end_us / 1e6 AS end_s, usage.*
FROM usage JOIN ticks USING (job, tick) JOIN jobs ON jobs.id = usage.job;
