"""Finding causes by experiment: `compare`, `why` and `--like`."""
