"""Probabilistic worst-case execution times, by extreme value theory."""
