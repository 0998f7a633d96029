"""Figures, tables and pages, and the folders that hold them."""
