"""The agent for pytest."""
