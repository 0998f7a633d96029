"""Parses flags and calls the library."""
