"""Numba only: arrays in, arrays out. Callers allocate every buffer."""
