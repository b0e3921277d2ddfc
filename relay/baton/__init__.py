"""People and outside agents take the baton: edits handed back, answers, and approvals."""
