"""What of the environment a record may hold."""

import re
from collections.abc import Mapping

MASK = "***"
SAFE_VARIABLES = ("CI", "CUDA_VISIBLE_DEVICES", "LANG", "LC_ALL", "OMP_NUM_THREADS", "PYTHONHASHSEED", "TZ")

_SECRET_NAME = re.compile(
    r"TOKEN|SECRET|PASSW|PASS(PHRASE)?(_|$)|CREDENTIAL|KEY(_|$)|AUTH(?!OR(_|$))|COOKIE|DSN|_PWD|_PAT$"
)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
_SHORTEST_SECRET = 6  # masking "1" or "true" wherever it occurs would ruin the text


def is_secret(name: str, value: str) -> bool:
    return bool(_SECRET_NAME.search(name.upper()) or _URL_PASSWORD.search(value))


def masked(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: MASK if is_secret(name, value) else value for name, value in variables.items()}


class Masker:
    """Removes the values of secret variables from text, such as a traceback that shows `os.environ`."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        values = {value for name, value in variables.items() if is_secret(name, value) and not value.startswith("/")}
        values |= {password for value in values for password in _URL_PASSWORD.findall(value)}
        self._values = sorted((value for value in values if len(value) >= _SHORTEST_SECRET), key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, MASK)
        return text
