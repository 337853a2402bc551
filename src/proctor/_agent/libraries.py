"""Learns which installed libraries the suite imports, so that a template can import them ahead of the next run.

That is safe only for a library which the suite has not prepared for. So this follows the imports of conftests and test
modules, and before each looks whether a variable, or a module that the suite has imported, has been changed.
"""

from __future__ import annotations

import builtins
import contextlib
import importlib.util
import itertools
import operator
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import ModuleType
from typing import Any

from .._protocol import messages
from .link import Link

_RUNNER_PACKAGES = frozenset({"_proctor", "_pytest", "pluggy", "proctor", "py", "pytest"})
_CHANGED_BY_RUNNER = frozenset({"gc", "pdb", "warnings"})
_STREAMS_AND_HOOKS = ("stdin", "stdout", "stderr", "excepthook", "unraisablehook")  # which pytest replaces
_RUNNER_VARIABLES = ("PYTEST_", "COV_CORE_")
_ABSENT = object()

# In a template and its forks: each module that was imported on a guess, with the library that brought it.
guessed: dict[str, str] = {}


def import_guesses(names: Sequence[str]) -> None:
    for name in names:
        before = set(sys.modules)
        with contextlib.suppress(Exception):  # the suite will meet the same error, or no longer needs it
            importlib.import_module(name)
        guessed.update(dict.fromkeys((each for each in sys.modules if each not in before), name))


class Libraries:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._variables = _variables()  # from before any plugin has set some
        self._safe: list[str] = []
        self._prepared: list[str] = []
        self._is_changed = False  # for good, since a later library may import one that was prepared for
        self._unreached = list(dict.fromkeys(guessed.values()))  # the guesses that the suite has not come to yet
        self._seen: set[object] = set()
        self._watched: dict[str, tuple[object, dict[str, object]]] = {}  # each module, and what it held
        self._modules: dict[str, object] = {}
        self._finders: list[object] = []
        self._is_following = False
        self._undo = contextlib.ExitStack()

    def follow(self) -> None:
        """Until `send`."""
        if self._is_following:
            return
        self._replace(builtins, "__import__", _named_by_statement)
        self._replace(vars(importlib)["_bootstrap"], "_gcd_import", _named_by_function)
        self._is_following = True
        # Between two collections tests have run, and no import at the top of a module can count on what those did.
        self._accept_state([*self._watched, "builtins", "sys"])

    def send(self) -> None:
        self._is_following = False
        self._undo.close()
        self._is_changed = self._is_changed or self._finds_change()
        if self._safe or self._prepared:
            self._link.send(messages.Preloadable(list(dict.fromkeys(self._safe)), self._prepared, too_early=False))
            self._safe, self._prepared = [], []

    def _replace(self, home: ModuleType, attribute: str, named_by: Callable[..., tuple[str, tuple[str, ...]]]) -> None:
        usual = getattr(home, attribute)

        def follow_import(*arguments: Any, **named: Any) -> Any:
            __tracebackhide__ = True
            if not self._is_following or (wanted := named_by(*arguments, **named)) in self._seen:
                return usual(*arguments, **named)
            self._seen.add(wanted)
            name, members = wanted
            if (library := _without_tests(name)) and library != name:  # the tests lie within an installed package
                with self._importing(library, ()):
                    usual(library)
            with self._importing(name, members) if library == name else contextlib.nullcontext():
                return usual(*arguments, **named)

        def undo() -> None:
            if getattr(home, attribute) is follow_import:
                setattr(home, attribute, usual)

        # Python passes over frames of this name when it looks for the code that a warning is about.
        follow_import.__code__ = follow_import.__code__.replace(co_filename="<frozen importlib._bootstrap>")
        setattr(home, attribute, follow_import)
        self._undo.callback(undo)

    @contextlib.contextmanager
    def _importing(self, name: str, members: Sequence[str]) -> Iterator[None]:
        package = name.partition(".")[0]
        names = [name, *(f"{name}.{each}" for each in members)]
        parents = [name.rsplit(".", count)[0] for count in range(name.count("."), 0, -1)]
        if package in sys.stdlib_module_names:
            self._is_following = False
            try:
                yield
            finally:
                self._is_following = True
            self._watch(each for each in parents + names if each not in self._watched)
            return
        if package in _RUNNER_PACKAGES or not self._is_installed(package):
            yield
            return
        self._is_changed = self._is_changed or self._finds_change()
        self._check_guesses(names)
        missing, before = [each for each in names if each not in sys.modules], set(sys.modules)
        self._is_following = False
        try:
            yield
        finally:
            self._is_following = True
            new = [each for each in list(sys.modules) if each not in before]
            self._is_changed = self._is_changed or any(map(is_suites_own, new))
            found = [each for each in missing if each in sys.modules and not _is_rewritten(sys.modules[each])]
            (self._prepared if self._is_changed else self._safe).extend(found)
            self._accept_state([*self._watched] * bool(new) + parents + names)

    def _is_installed(self, package: str) -> bool:
        self._is_following = False
        try:
            return is_installed(package)
        finally:
            self._is_following = True

    def _check_guesses(self, names: Sequence[str]) -> None:
        """The suite may have begun to prepare for a library since the last run. Then this process must be replaced."""
        for guess in filter(None, map(guessed.get, names)):
            if not self._is_changed:
                self._safe.append(guess)
                if guess in self._unreached:
                    del self._unreached[: self._unreached.index(guess) + 1]  # it may have imported the earlier ones
            elif guess in self._unreached:
                self._unreached.remove(guess)
                self._link.send_and_wait(messages.Preloadable([], [guess], too_early=True))

    # What the suite has changed.

    def _watch(self, names: Iterable[str]) -> None:
        for name in names:
            if type(module := sys.modules.get(name)) is ModuleType and name not in _CHANGED_BY_RUNNER:
                self._watched[name] = module, dict(vars(module))

    def _accept_state(self, names: Sequence[str]) -> None:
        """What a library does as it is imported, it does in a template too."""
        if self._watched:  # the first time, what plugins have set still counts as a change
            self._variables = _variables()
        self._watch(names)
        self._modules, self._finders = dict(sys.modules), list(sys.meta_path)

    def _finds_change(self) -> bool:
        return (
            _variables() != self._variables
            or sys.meta_path != self._finders
            or any(_is_fake(name) for name, _, _ in _changes(self._modules, sys.modules))
            or any(_is_patched(name, *before) for name, before in self._watched.items())
        )


def _named_by_statement(
    name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] | None = (), level: int = 0
) -> tuple[str, tuple[str, ...]]:
    package = globals.get("__package__") if level and globals else None
    return _named_by_function(name, package, level)[0], tuple(fromlist or ())


def _named_by_function(name: str, package: str | None = None, level: int = 0) -> tuple[str, tuple[str, ...]]:
    if level:
        name = f"{str(package).rsplit('.', level - 1)[0]}.{name}".rstrip(".")
    return str(name), ()


def _without_tests(name: str) -> str:
    """The start of a module's name, up to the first part that belongs to a test suite."""
    parts = name.split(".")
    for at, part in enumerate(parts):
        if part in ("conftest", "test", "tests") or part.startswith("test_") or part.endswith("_test"):
            return ".".join(parts[:at])
    return name


def _variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(_RUNNER_VARIABLES)}


def is_installed(module: str) -> bool:
    """Whether its package lies in site-packages. That of an editable install does not."""
    try:
        return _lies_in_site_packages(importlib.util.find_spec(module.partition(".")[0]))
    except (ImportError, ValueError):
        return False


def _lies_in_site_packages(spec: Any) -> bool:
    places = [spec.origin] if spec and spec.origin else getattr(spec, "submodule_search_locations", None) or [""]
    return all({"site-packages", "dist-packages"} & set(place.split(os.sep)) for place in places)


def _spec_of(module: object) -> Any:
    """Without running the code of a lazy module."""
    return object.__getattribute__(module, "__dict__").get("__spec__") if issubclass(type(module), ModuleType) else None


def is_suites_own(name: str) -> bool:
    spec = _spec_of(sys.modules.get(name))
    is_from_file = spec is not None and getattr(spec, "has_location", False)
    return (
        is_from_file
        and name.partition(".")[0] not in sys.stdlib_module_names
        and not (_lies_in_site_packages(spec) or name.startswith("_sysconfigdata"))
    )


def _is_rewritten(module: object) -> bool:
    """pytest rewrites the asserts of a plugin, which it can do only if it is the one to import it."""
    return type(getattr(_spec_of(module), "loader", None)).__name__ == "AssertionRewritingHook"


def _is_fake(name: str) -> bool:
    is_pythons = name.partition(".")[0] in sys.stdlib_module_names or name.startswith("_")
    module = sys.modules.get(name)
    return module is None or (_spec_of(module) is None and not is_pythons)


def _is_patched(name: str, module: object, before: dict[str, object]) -> bool:
    now = vars(module)
    if sys.modules.get(name) is not module or not before.keys() <= now.keys():
        return True
    return not all(_is_own_doing(name, *each) for each in _changes(before, now))


def _changes(before: dict[str, Any], now: dict[str, Any]) -> list[tuple[str, object, object]]:
    """Each key that is new or holds another object, with both values. This runs before every import of a library."""
    now = now.copy()  # another thread may be importing
    olds = map(before.get, now, itertools.repeat(_ABSENT))
    keys = itertools.compress(now, map(operator.is_not, olds, now.values()))
    return [(key, before.get(key, _ABSENT), now[key]) for key in keys]


def _is_own_doing(module: str, key: str, old: object, new: object) -> bool:
    """Whether a module's attribute has changed in the way that they do by themselves."""
    if key.startswith("__") or key in _STREAMS_AND_HOOKS:
        return True
    if old is _ABSENT:  # a submodule, or a name that is imported on first use
        origin = vars(new).get("__name__") if type(new) is ModuleType else getattr(new, "__module__", None)
        return str(origin).partition(".")[0] == module.partition(".")[0]
    return (key.startswith("_") and not callable(old)) or (module, key) == ("tempfile", "tempdir")  # a cache
