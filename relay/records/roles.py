"""What the runtime knows of the nine roles. What each one does is in `bots`."""

ROLES = ("intake", "planner", "builder", "repairer", "runner", "reviewer", "auditor", "distiller", "packager")
BLIND = ("planner", "builder", "repairer", "runner")
"""They shape a measurement, and so are never shown the published values."""
THINKING = tuple(role for role in ROLES if role not in ("runner", "packager"))
"""They can use a model."""
EXPERIMENTING = ("runner", "auditor", "packager")
"""They run experiments: to score, to probe and to prove."""
