"""The commands. Each parses, calls one function and prints; what is slow to import loads inside the command."""
