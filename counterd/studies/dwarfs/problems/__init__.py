"""One kernel file for each dwarf, and beside it the input, the launches and the check."""
