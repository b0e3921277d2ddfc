"""Running ReproRelay for a team: its services, many papers at once, and upkeep."""
