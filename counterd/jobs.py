"""Record a job and finish it: for the command, the studies, the worker and users."""
