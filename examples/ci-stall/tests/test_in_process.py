import pytest
import simulator


@pytest.mark.parametrize("steps", [0, 1, 10, 1000])
def test_the_token_is_shared_fairly(steps):
    held = simulator.simulate(steps)
    assert sum(held) == steps
    assert max(held) - min(held) <= 1
