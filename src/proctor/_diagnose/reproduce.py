"""The shell command that brings a failure back. It is tried out before it is printed."""

import contextlib
import hashlib
import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from dataclasses import replace as changed
from itertools import chain, groupby
from pathlib import Path

import msgspec
from msgspec.structs import replace

from proctor._diagnose.experiments import Setup, Stopped
from proctor._diagnose.laboratory import FRESH_PLACES, Laboratory, Result
from proctor._model.secrets import is_secret
from proctor._model.settings import Settings
from proctor._model.spelling import option_words
from proctor._model.summary import Attempt, Step, Summary, TestResult
from proctor._store.files import write_whole
from proctor._store.runs import state_directory

_CARRIED = ("timeout", "leaks", "isolate", "preload", "private", "gpus", "wipe", "python")
_MOST_IDS = 12  # on a command line; a longer order goes into a file
_LOOKS_AT_A_SHUFFLE = 6


@dataclass(frozen=True)
class Failure:
    setup: Setup
    rate: float  # how often it fails under the setup
    hangs: bool = False
    any_seed: bool = False  # nothing suggests that the hash seed has a part in it


class Reproduction:
    """`settings` are those of the experiments, and `defaults` those that a bare `proctor run` would have."""

    def __init__(self, lab: Laboratory, listing: Result, settings: Settings, defaults: Settings) -> None:
        self._lab, self._listing, self._settings, self._defaults = lab, listing, settings, defaults

    def command(self, failure: Failure) -> str:
        setup = failure.setup
        words = [*_launcher(), "run", *self._proctor_options(failure)]
        args = self._naming_the_tests(setup)
        if args is not None and self._keeps_to(setup, args, certain=failure.rate == 1):
            workers = len(setup.beside) + 1 if setup.beside else 0
            words += option_words("workers", workers) if setup != Setup() or self._defaults.workers else []
        else:
            args = self._naming_the_modules(setup)
            try:
                words += ["--like", self._write_order(setup)]
            except OSError:
                args = self._naming_the_tests(setup) or args
        return " ".join([*map(shlex.quote, words), *self._variables(failure), "--", *map(shlex.quote, args)])

    def _proctor_options(self, failure: Failure) -> list[str]:
        setup, defaults = failure.setup, self._defaults
        wanted = replace(self._settings, cpus=setup.cpus, load=setup.load, retries=0, shard=None)
        if setup.fresh:
            wanted = replace(wanted, private=tuple(dict.fromkeys([*wanted.private, *FRESH_PLACES])))
        if failure.hangs:
            limit = self._lab.limit_for_all(setup)
            wanted = replace(wanted, timeout=float(min(wanted.timeout or limit, limit)))
        words = []
        for name in (*_CARRIED, "cpus", "load", "retries", "shard"):
            if (value := getattr(wanted, name)) != getattr(defaults, name):
                words += option_words(name, value) or [f"--no-{name}"]
        if failure.rate < 1 or setup.beside or setup.load:
            # With so many rounds, a failure at that rate is missed less than once in a thousand.
            words += ["--until-fail", "--repeat", str(min(200, round(10 / failure.rate)) if failure.rate else 100)]
        return words

    def _variables(self, failure: Failure) -> list[str]:
        """Quoted. A secret's value is left for the shell to fill in."""
        variables = {k: v for k, v in self._settings.env.items() if self._defaults.env.get(k) != v}
        if not failure.any_seed:
            variables["PYTHONHASHSEED"] = failure.setup.hash_seed or self._lab.hash_seed
        words = []
        for name, value in variables.items():
            words += ["--env", f'"{name}=${name}"' if is_secret(name, value) else shlex.quote(f"{name}={value}")]
        return words

    def _plugin_options(self, setup: Setup) -> list[str]:
        words = [] if setup.random_seed is None else [f"--randomly-seed={setup.random_seed}"]
        if self._listing.step.random_seed is not None and (setup.before or setup.imports):
            words.append("--randomly-dont-reorganize")
        return words

    def _naming_the_tests(self, setup: Setup) -> list[str] | None:
        """None where a list of ids cannot say it."""
        if setup.imports is None or (setup.beside and (setup.before or max(map(len, setup.beside)) > 1)):
            return None
        names = [*map(self.stand_in, setup.imports), *setup.neighbours, *setup.before, self._lab.target]
        if len(names) > _MOST_IDS or (setup.beside and setup.imports):
            return None
        return [*map(self._lab.argument, names), *self._lab.options, *self._plugin_options(setup)]

    def _naming_the_modules(self, setup: Setup) -> list[str]:
        if (modules := self._lab.modules_of(setup)) is None:
            return [*self._lab.args, *self._plugin_options(setup)]
        if not setup.imports_in_turn:
            places = {module: at for at, module in enumerate(dict.fromkeys(t.module for t in self._listing.tests))}
            modules.sort(key=lambda module: places.get(module, len(places)))
        return [*map(self._lab.argument, modules), *self._lab.options, *self._plugin_options(setup)]

    def stand_in(self, module: str) -> str:
        """Running any test of a module imports it."""
        return next((test.id for test in self._listing.tests if test.module == module), module)

    def _keeps_to(self, setup: Setup, args: Sequence[str], certain: bool) -> bool:
        """Whether these arguments work as meant: pytest regroups tests, and plugins sort or shuffle them."""
        target = self._lab.target
        if not (setup.before or setup.beside or setup.imports) and re.fullmatch(r"[\w/.:-]+", target):
            return True
        job = changed(self._lab.job(setup, args), limits=self._limits(setup))
        try:
            result = self._lab.execute(job)
            started = [test for test in result.tests if test.attempts]
            if setup.beside:
                return len({test.attempts[0].worker for test in started}) == len(setup.beside) + 1
            # The order may be right and the outcome not, since modules are imported in the order given.
            if certain and self._lab.outcome(result).verdict != "failed":
                return False
            looks = range(_LOOKS_AT_A_SHUFFLE if setup.before and self._may_shuffle() else 0)
            listings = (self._lab.execute(changed(job, list_only=True)) for _ in looks)
            due = [*setup.before, target]
            return all([test.id for test in each.tests][-len(due) :] == due for each in chain([result], listings))
        except Stopped:
            return not (setup.before or setup.beside or setup.imports)

    def _limits(self, setup: Setup) -> dict[str, float]:
        return dict.fromkeys([*setup.before, *setup.neighbours, self._lab.target], self._lab.limit_for_all(setup))

    def _may_shuffle(self) -> bool:
        step, modules = self._listing.step, [module for module, _ in groupby(t.module for t in self._listing.tests)]
        if any(re.search("pytest.*(random(?!ly)|shuffle)", name) for name in step.packages):
            return True
        if step.random_seed is None and len(modules) > len(set(modules)):
            return True
        for folder in Path(self._lab.module_of(self._lab.target)).parents:
            with contextlib.suppress(OSError):
                text = Path(step.root, folder, "conftest.py").read_bytes()
                if b"pytest_collection" in text and re.search(b"random|shuffle", text):
                    return True
        return False

    def _write_order(self, setup: Setup) -> str:
        """A summary of a run that never was, from which --like takes each worker's order. Raises OSError."""
        orders = [*setup.beside, (*setup.before, self._lab.target)]
        tests = [
            TestResult(id=test, verdict="not_run", attempts=[Attempt(verdict="not_run", worker=f"gw{index}", start=at)])
            for index, order in enumerate(orders)
            for at, test in enumerate(order)
        ]
        step = Step(runner="pytest", workers=len(orders) if setup.beside else 0)
        content = msgspec.json.encode(Summary(exit_code=1, counts={"not_run": len(tests)}, tests=tests, steps=[step]))
        path = state_directory(create=True) / "why" / f"{hashlib.sha256(content).hexdigest()[:12]}.json"
        write_whole(path, content)
        return os.path.relpath(path)


def _launcher() -> list[str]:
    """proctor as it was started, since `python -m` gives the tests another sys.path."""
    if os.path.basename(sys.argv[0]) == "__main__.py":
        return [sys.executable, "-m", "proctor"]
    found = shutil.which("proctor")
    same = found is not None and os.path.realpath(found) == os.path.realpath(sys.argv[0])
    return ["proctor" if same else os.path.abspath(sys.argv[0])]
