"""The conditions that `--require` takes."""

import os
import re

from msgspec import Struct

from proctor._config import values
from proctor._model.errors import BadValue, nearest, show
from proctor._model.units import parse_size

_FORMS = {
    "gpus": "gpus>=2",
    "cpus": "cpus>=4",
    "memory": "memory>=8G",
    "command": "command:NAME",
    "env": "env:NAME",
    "import": "import:PKG or import:PKG@DIR",
}


class Condition(Struct, frozen=True):
    text: str
    kind: str
    name: str = ""  # of the command, the variable or the package
    least: float = 0  # GPUs, CPUs or bytes
    folder: str = ""  # where the package must lie

    @property
    def subject(self) -> str:
        """A later condition with the same subject replaces this one, as `gpus>=1` does `gpus>=2`."""
        return f"{self.kind}:{self.name}"


def parse_condition(text: str) -> Condition:
    text = text.strip()
    if found := re.fullmatch(r"(gpus|cpus) *>= *([0-9]{1,15})", text):
        return Condition(f"{found[1]}>={found[2]}", found[1], least=int(found[2]))
    if found := re.fullmatch(r"memory *>= *([0-9].*)", text):
        return Condition(text.replace(" ", ""), "memory", least=parse_size(found[1]))
    kind, _, name = (part.strip() for part in text.partition(":"))
    if kind == "command" and name:
        return Condition(f"command:{name}", kind, name)
    if kind == "env" and name:
        return Condition(f"env:{name}", kind, values.variable(name))
    if kind == "import" and name and not name.endswith("@"):
        package, _, folder = name.partition("@")
        return Condition(f"import:{name}", kind, values.module(package), folder=folder)
    (meant,) = nearest(re.split(r"\W", text.lower())[0], _FORMS)
    raise BadValue(f"{show(text)} is not a condition; the nearest form is {_FORMS[meant]}")


def anchor_condition(text: str, folder: str) -> str:
    """The same condition, with a relative path in it taken from `folder`."""
    condition = parse_condition(text)
    if condition.folder:
        return f"import:{condition.name}@{values.path(condition.folder, folder)}"
    if condition.kind == "command" and os.path.dirname(condition.name):
        return f"command:{values.path(condition.name, folder)}"
    return condition.text
