"""Runs jobs: clocks, schedule, journal. It imports neither pytest nor any code of the user."""
