"""Runs from a team's chat: one bridge, and a thin adapter for each platform."""
