"""What several bots need: reading code, rendering files, and running an artifact."""
