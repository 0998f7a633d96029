"""Doubly robust scores, and all that is computed from them."""
