"""Reads a repository without running it: its code, its READMEs, and what they tell people to type."""
