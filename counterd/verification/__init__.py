"""Counters prove themselves on this machine, on kernels whose counts are known."""
