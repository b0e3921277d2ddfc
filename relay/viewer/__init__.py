"""The audit trace viewer, and the same story as one file for the artifact."""
