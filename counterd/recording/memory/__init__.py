"""Following a job's memory: when to read what, and whether a kill for want of it was the job's."""
