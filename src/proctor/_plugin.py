"""The pytest plugin that every session loads, supervised or not. It has no per-test hook."""

import pytest

# The sessions under way, innermost last. `proctor.testing` adds its hooks to one when a service first starts.
configs: list[pytest.Config] = []


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "proctor(timeout, retries, isolate, lock, alone, gpus): how `proctor run` treats this test"
    )
    configs.append(config)
    config.add_cleanup(lambda: configs.remove(config))
