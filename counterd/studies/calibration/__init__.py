"""Measuring this machine once, and running the NAS Parallel Benchmarks as jobs."""
