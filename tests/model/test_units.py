import pytest

from proctor._model.errors import BadValue
from proctor._model.units import parse_duration, parse_size, show_size


@pytest.mark.parametrize(("typed", "seconds"), [(90, 90), (1.5, 1.5), ("1h30m", 5400), (" 250 ms", 0.25), ("none", 0)])
def test_durations(typed, seconds):
    assert parse_duration(typed) == seconds


@pytest.mark.parametrize("typed", ["2G", "2GB", "2 GiB", "2gb", "2048m", "2048 MiB", 2**31])
def test_sizes_read_as_people_type_them(typed):
    assert parse_size(typed) == 2**31


@pytest.mark.parametrize("parse", [parse_duration, parse_size])
@pytest.mark.parametrize("typed", ["", "-1", "2x", "1,5", True, float("nan"), "9" * 400, "G", [1]])
def test_anything_else_is_refused(parse, typed):
    with pytest.raises(BadValue):
        parse(typed)


@pytest.mark.parametrize("typed", ["12B", "512M", "1.5G"])
def test_a_size_is_shown_as_it_would_be_typed(typed):
    assert show_size(parse_size(typed)) == typed
