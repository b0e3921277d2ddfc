"""The ways in: the command line, the viewer, chat and MCP."""
