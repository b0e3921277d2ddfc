"""Reads a paper: its text, and its result tables as tasks."""
