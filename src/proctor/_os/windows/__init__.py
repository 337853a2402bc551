"""The back end for Windows: Job Objects, named pipes and events."""
