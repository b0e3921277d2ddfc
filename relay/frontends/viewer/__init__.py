"""The viewer: verdicts, evidence and replay, in a browser."""
