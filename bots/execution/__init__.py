"""Installs an artifact's environment and starts its launchers in the sandbox, for any bot that needs to."""
