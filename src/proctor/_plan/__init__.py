"""Drives a run through the engine: requirements, rounds, steps, artifacts, rechecks and reports."""
