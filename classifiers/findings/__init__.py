"""Inefficiencies that a job's evidence shows, with their place and the most that a fix can gain."""
