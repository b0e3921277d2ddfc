"""What is done with whole runs: fork, export, hand back, batch, upkeep, deposit and evaluate."""
