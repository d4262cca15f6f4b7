"""Jobs as a table for other tools."""
