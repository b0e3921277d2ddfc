"""What a turn runs on: the worker, the sandboxes, this machine's caches and locks, and telemetry."""
