"""Whatever stands in a settings file, the outcome is settings that can be recorded, or a usage error."""

from pathlib import Path

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from proctor._config.options import BY_KEY
from proctor._config.resolve import merge
from proctor._config.table import Table
from proctor._model.errors import UsageError
from proctor._model.settings import Settings

WORDS = ["auto", "1", "2/3", "0-1", "5m", "kill", "crash", "A=b", "gpus>=", "import:a", "@", "~", ",", "none", "$"]
TEXT = st.text(max_size=6) | st.lists(st.sampled_from(WORDS), max_size=3).map("".join)
SCALARS = TEXT | st.integers() | st.floats() | st.booleans() | st.dates()
VALUES = SCALARS | st.lists(SCALARS, max_size=3) | st.dictionaries(TEXT, SCALARS, max_size=2)


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(VALUES)
def test_any_value_under_any_key(value):
    for key in BY_KEY:
        try:
            found = merge([Table(Path("/base/proctor.toml"), "", {key: value}).options()])
        except UsageError as error:
            assert key in str(error)
            assert "\n" not in str(error)
        else:
            assert msgspec.json.decode(msgspec.json.encode(found), type=Settings) == found
