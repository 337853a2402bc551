"""Making experiments on the engine, from the same files each time."""
