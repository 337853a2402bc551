"""The agent for the standard library's own loader and runner."""
