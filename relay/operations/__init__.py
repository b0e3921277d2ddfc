"""Operations on whole runs: fork, export, hand back, batch, back up, deposit and evaluate."""
