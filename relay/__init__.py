"""ReproRelay: the log, its stores, the bot runtime and the command line."""
