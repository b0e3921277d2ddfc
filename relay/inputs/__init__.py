"""Reads what the user gives: the source, the tasks and the data. This runs in the client, before any upload."""
