"""Helpers that an artifact carries. They need only Python's standard library."""
