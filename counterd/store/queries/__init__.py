"""Queries over a job, by subject. Each returns rows with named, typed fields."""
