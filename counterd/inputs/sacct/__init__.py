"""Slurm's accounting as a source of jobs: what sacct prints, saved or asked for now."""
