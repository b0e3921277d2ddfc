"""What a person or an outside agent gives to a run: edits, answers and approvals."""
