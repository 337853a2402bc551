"""`env`: a variable decides the verdict. The time zone and the locale are variables too."""

import os
import random
import time
from collections.abc import Iterable, Iterator

from proctor._config.options import Layer
from proctor._diagnose.causes.base import Cause, Clues, Probe
from proctor._diagnose.safe_arguments import is_loader_variable
from proctor._diagnose.setup import Condition
from proctor._model.secrets import is_secret_name

_MOST_VARIABLES = 12
_REMARKS = {"TZ": "the time zone", "LANG": "the locale", "LC_ALL": "the locale"}

# Without the other two variables, Python would use UTF-8 all the same.
_ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
_ASCII_LOCALE = Condition("env", "in an ASCII locale (LC_ALL=C)", {"env": _ASCII}, subject="LC_ALL")


def _with(name: str, value: str) -> Condition:
    remark = f" ({_REMARKS[name]})" if name in _REMARKS else ""
    return Condition("env", f"with {name}={value}{remark}", {"env": {name: value}}, subject=name)


def _without(name: str) -> Condition:
    return Condition("env", f"without the variable {name}", {"unset_env": (name,)}, subject=name)


def _zone(name: str, posix: str) -> Condition:
    """Libraries understand a zone's name best, but the C library knows it only where the zones' files are installed."""
    return _with("TZ", name if os.path.exists(f"/usr/share/zoneinfo/{name}") else posix)


def _zones() -> list[Condition]:
    """At any moment, one of the first two has another date than UTC."""
    zones = [_zone("Etc/GMT+12", "WWW+12"), _zone("Pacific/Kiritimati", "EEE-14")]
    return [*zones, _with("TZ", "UTC")] if time.timezone or time.daylight else zones


def _variables_read(clues: Clues) -> list[str]:
    names = clues.experiments.noted("variable")
    return [name for name in names if not is_loader_variable(name) and not is_secret_name(name)]


def _as_recorded(clues: Clues) -> list[Condition]:
    """A summary has most variables' names only, so for one that is missing here the value is a guess."""
    if (there := clues.puzzle.known.variables) is None:
        return []
    names = [name for name in _variables_read(clues) if (name in there) != (name in os.environ)]
    return [_with(name, "true") if name in there else _without(name) for name in names[:_MOST_VARIABLES]]


class Env(Cause):
    name = "env"
    varied = "other time zones, locales and variables"

    def conditions_in(self, options: Layer) -> Iterator[Condition]:
        yield from (_with(name, value) for name, value in options.get("env", {}).items())
        yield from map(_without, options.get("unset_env", ()))

    def for_a_suite(self, cpus: int, draw: random.Random) -> Iterable[Condition]:
        return [*_zones(), _ASCII_LOCALE]

    def to_fail(self, clues: Clues) -> Iterable[Probe]:
        in_ci = [name for name in ("CI", "GITHUB_ACTIONS") if name in _variables_read(clues) and name not in os.environ]
        return clues.probes([*_as_recorded(clues), *(_with(name, "true") for name in in_ci), *_zones(), _ASCII_LOCALE])

    def to_fail_rarely(self, clues: Clues) -> Iterable[Probe]:
        """Summer time, and an offset that is no whole hour."""
        return clues.probes([_zone("America/New_York", "EST5EDT,M3.2.0,M11.1.0"), _zone("Asia/Kolkata", "IST-5:30")])

    def to_pass(self, clues: Clues) -> Iterable[Probe]:
        present = [_without(name) for name in _variables_read(clues) if name in os.environ][:_MOST_VARIABLES]
        return clues.probes([*_as_recorded(clues), *present, *_zones(), _with("LC_ALL", "C.UTF-8")])
