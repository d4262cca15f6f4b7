"""The founding study in one go: group jobs, compare with NASA, and run the groups in pairs."""
