"""This machine: its hardware, and its locks, working folders and caches."""
