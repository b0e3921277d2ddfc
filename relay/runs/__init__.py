"""What can be done with a whole run: fork, reproduce, pool, export, or go on without a bot."""
