"""Many jobs at once, for the admin: an index of an archive, and what it adds up to."""
