"""Which of a recorded run's arguments and variables may be used here.

A summary is outside input. What is kept can choose among the project's own tests and tune how they run. What could load
other code, write or delete files, or reach outside the project is left out, for the user to give again.
"""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from proctor._model.secrets import MASK
from proctor._store.runs import project_root

_SHORT_FLAGS = frozenset("xvqsl")
_SHORT_WITH_VALUE = frozenset("kmrWopcn")
_HARMLESS_FLAGS = frozenset(
    """--exitfirst --verbose --quiet --showlocals --no-showlocals --full-trace --runxfail --strict --strict-config
    --strict-markers --disable-warnings --disable-pytest-warnings --no-header --no-summary --no-fold-skipped --xfail-tb
    --keep-duplicates --keepduplicates --noconftest --continue-on-collection-errors --setup-show --doctest-modules
    --doctest-continue-on-failure --doctest-ignore-import-errors --disable-plugin-autoload --no-cov""".split()  # noqa: SIM905
)
_HARMLESS_WITH_VALUE = frozenset(
    """-k -m -r --maxfail --deselect --ignore --ignore-glob --capture --tb --show-capture --color --code-highlight
    --durations --durations-min --verbosity --assert --import-mode --doctest-glob --log-level --log-cli-level
    --log-format --log-date-format --log-disable --junit-prefix --junitprefix --randomly-seed --random-order-seed
    --hypothesis-seed --hypothesis-profile""".split()  # noqa: SIM905
)
_REFUSED_FLAGS = frozenset(
    """--pyargs --pdb --trace --cache-clear --lf --last-failed --ff --failed-first --nf --new-first --sw --stepwise
    --sw-skip --stepwise-skip --sw-reset --stepwise-reset --looponfail --collect-in-virtualenv""".split()  # noqa: SIM905
)
# Plugins' options cannot be listed, so those that write, delete, upload or run something are known by their names.
_REFUSED_NAME = re.compile(
    r"^-[cn]$|^--(cov|tx$|px$|debug|pdb|lfnf|last-failed)|report|log(?!in|ic)|file|dir|path|temp(?!late)|out(?<!timeout)"
    r"|html|xml|json|csv|cache|conf|ini$|plugin|exec|cmd|command|script|python|settings|^--ds$|update|regen|record|save"
    r"|store|write|delete|remove|clear|clean|purge|create|pastebin|upload|url|host|server|prof"
)
_HARMLESS_OVERRIDE = re.compile(
    r"addopts=$|(timeout\w*|faulthandler_timeout|xfail_strict|strict\w*|asyncio_\w+|junit_\w+|console_output_style"
    r"|log_(cli|level|cli_level)|python_(classes|functions)|empty_parameter_set_mark)="
)
_LOADER_VARIABLE = re.compile(
    r"^(LD_|DYLD_|PYTHON|_PYTHON|__PYVENV|PYTEST_|PROCTOR_|BASH|GIT_|SSH_|PERL|RUBY|LUA_|NODE_|NPM_|PIP_|UV_|CONDA|COV_"
    r"|COVERAGE_|GCONV|GLIBC_|OPENSSL_|SSL|XDG_|JAVA_|_JAVA|JDK_|CUDA_INJECTION)"
    r"|^(ENV|IFS|CC|CXX|LD|SHELL|SHELLOPTS|PS4|ZDOTDIR|EDITOR|VISUAL|PAGER|BROWSER|VIRTUAL_ENV|MAKEFILES)$"
    r"|(PATH|HOME|PRELOAD|PLUGINS?|MODULES?|COMMAND|CMD|EXECUTABLE|PROXY|FLAGS|ASKPASS|CA_BUNDLE)$"
)
_HARMLESS_PYTHON_VARIABLE = re.compile(
    r"PYTHON(UNBUFFERED|DEVMODE|UTF8|OPTIMIZE|FAULTHANDLER|DONTWRITEBYTECODE|ASYNCIODEBUG|MALLOC|HASHSEED)"
)


@dataclass(frozen=True)
class Checkout:
    """Where the recorded run stood, for turning its paths into this project's."""

    cwd: str
    root: str

    def translate(self, text: str) -> str | None:
        """`text` as it reads here, or None if, taken as a path, it leads out of the project."""
        if "\0" in text or text.startswith("~") or "://" in text or "$" in text:
            return None
        project = project_root()
        there = os.path.normpath(os.path.join(self.cwd, text))
        readings = [] if os.path.isabs(text) else [text]
        for base, here in ((self.cwd, Path.cwd()), (self.root, project)):
            if os.path.isabs(base) and Path(there).is_relative_to(base):
                path = os.path.normpath(here / os.path.relpath(there, base))
                readings.append(path if os.path.isabs(text) else os.path.relpath(path))
        inside = [each for each in readings if Path(os.path.realpath(each)).is_relative_to(project.resolve())]
        return next((each for each in inside if os.path.lexists(each)), inside[0] if inside else None)


@dataclass
class Arguments:
    """A runner's arguments, by what becomes of them."""

    options: list[str] = field(default_factory=list)
    targets: list[str] = field(default_factory=list)  # the paths, ids or names that say where the tests are
    left_out: list[str] = field(default_factory=list)
    masked: list[str] = field(default_factory=list)  # they held a secret, which the summary does not have


def is_loader_variable(name: str) -> bool:
    """Whether a variable can make a process load or run other code."""
    if _HARMLESS_PYTHON_VARIABLE.fullmatch(name):
        return False
    return not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or bool(_LOADER_VARIABLE.search(name.upper()))


def group_pytest_arguments(args: Sequence[str]) -> list[list[str]]:
    """Each option with its value, and each other word by itself. `-xkfoo` becomes `-x` and `-k foo`.

    Only pytest knows whether a plugin's option takes a value, so a word after one is its value unless it names tests.
    """
    groups: list[list[str]] = []
    words = list(reversed(args))
    while words:
        word = words.pop()
        if word == "--":
            continue
        if re.match(r"-[^-].", word, re.DOTALL) and word[1] in _SHORT_FLAGS:
            groups.append([word[:2]])
            words.append("-" + word[2:].lstrip("-"))
        elif re.match(r"-[^-].", word, re.DOTALL):
            groups.append([word[:2], word[2:].removeprefix("=")])
        elif word.startswith("-") and "=" not in word and words and _takes(word, words[-1]):
            groups.append([word, words.pop()])
        else:
            groups.append([word])
    return groups


def _takes(option: str, word: str) -> bool:
    if option[1:] in _SHORT_FLAGS or option in _HARMLESS_FLAGS or option in _REFUSED_FLAGS:
        return False
    known = ("--rootdir", "--confcutdir", "--basetemp", "--config-file", "--cov", "--junitxml", "--junit-xml")
    if option[1:] in _SHORT_WITH_VALUE or option in _HARMLESS_WITH_VALUE or option in known:
        return not word.startswith("-") or " " in word
    path = word.partition("::")[0]
    return not word.startswith("-") and not (path.endswith(".py") or os.path.isdir(path))


def safe_pytest_arguments(args: Sequence[str], checkout: Checkout) -> Arguments:
    found = Arguments()
    for group in group_pytest_arguments(args):
        if any(MASK in word for word in group):
            found.masked += group
        elif any(word.startswith("@") or "\0" in word for word in group):  # argparse reads more arguments from @FILE
            found.left_out += group
        elif group[0].startswith("-"):
            kept = _safe_option(group, checkout)
            found.options += kept
            found.left_out += [] if kept else group
        else:
            path, separator, rest = group[0].partition("::")
            here = checkout.translate(path)
            if here is not None and os.path.exists(here) and not here.startswith(("-", "@")):
                found.targets.append(here + separator + rest)
            else:
                found.left_out += group
    return found


def _safe_option(group: list[str], checkout: Checkout) -> list[str]:
    """The option as it may be used here, or nothing."""
    name, equals, value = group[0].partition("=") if len(group) == 1 else (group[0], "=", group[1])
    if not equals:
        known = name[1:] in _SHORT_FLAGS or name in _HARMLESS_FLAGS
        unknown = name.startswith("--") and name not in _REFUSED_FLAGS | _HARMLESS_WITH_VALUE
        return group if known or (unknown and not _REFUSED_NAME.search(name) and name != "--override-ini") else []
    if name in ("--ignore", "--ignore-glob") and os.path.isabs(value):
        return [f"{name}={checkout.translate(value) or value}"]
    if value.startswith("-") and len(group) == 2:
        return []  # pytest's early scan for -p would take it for an option
    if name in _HARMLESS_WITH_VALUE:
        return group
    if name == "-p":
        return group if re.fullmatch(r"no:[\w.-]+", value) else []
    if name in ("-o", "--override-ini"):
        return group if _HARMLESS_OVERRIDE.match(value) else []
    if name in ("-W", "--pythonwarnings"):  # a dotted category is imported
        return group if re.fullmatch(r"\s*(pytest\.)?\w*\s*", [*value.split(":"), "", ""][2]) else []
    if not name.startswith("--") or _REFUSED_NAME.search(name) or name in _REFUSED_FLAGS:
        return []
    here = checkout.translate(value)
    if here is None or os.path.isfile(here) or re.search(r"[:=,\s](/|~|\.\.)", value):
        return []
    return [name, here] if len(group) == 2 else [f"{name}={here}"]


def safe_unittest_arguments(args: Sequence[str], checkout: Checkout) -> Arguments:
    found = Arguments()
    discovering = "discover" in args[:1]
    words = iter(args)
    for word in words:
        name, equals, value = word.partition("=")
        if word == "discover" and discovering:
            found.targets.append(word)
        elif re.fullmatch(r"-[vqfcb]+|--(verbose|quiet|failfast|catch|buffer|locals)", word):
            found.options.append(word)
        elif name in ("-k", "--durations"):
            value = value if equals else next(words, "")
            (found.masked if MASK in value else found.options).extend([name, value])
        elif name in ("-p", "--pattern", "-s", "--start-directory", "-t", "--top-level-directory"):
            value = value if equals else next(words, "")
            here = _discovery_value(value, checkout, pattern=name in ("-p", "--pattern"))
            found.targets += [name, here] if here else []
            found.left_out += [] if here else [name, value]
        elif here := _discovery_value(word, checkout, "*" in word) if discovering else _unittest_name(word, checkout):
            found.targets.append(here)
        else:
            found.left_out.append(word)
    return found


def _discovery_value(value: str, checkout: Checkout, pattern: bool) -> str | None:
    here = checkout.translate(value)
    return here if here and not here.startswith("-") and (pattern or os.path.isdir(here)) else None


def _unittest_name(word: str, checkout: Checkout) -> str | None:
    """unittest imports any name that it is given, and calls what it finds: only the project's own tests may pass."""
    if word.endswith(".py"):
        here = checkout.translate(word)
        return here if here and os.path.isfile(here) and not here.startswith("-") else None
    parts = word.split(".")
    if not all(part.isidentifier() for part in parts):
        return None
    if os.path.isdir(os.path.join(*parts)):
        return word
    for length in range(len(parts), 0, -1):
        if os.path.isfile(os.path.join(*parts[:length]) + ".py"):
            return word if _is_test_path(parts[length:]) else None
    return None


def _is_test_path(attributes: Iterable[str]) -> bool:
    return bool(re.fullmatch(r"([A-Z]\w*(\.test\w*)?)?", ".".join(attributes)))
