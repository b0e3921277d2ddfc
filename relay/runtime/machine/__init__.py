"""This machine: its hardware, its package index, and its locks, working folders and threads."""
