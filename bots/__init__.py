"""The nine bots, one package a role."""
