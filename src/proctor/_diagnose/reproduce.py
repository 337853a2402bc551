"""The shell command that brings a failure back. Where it names an order of tests, it is tried out first."""

import contextlib
import hashlib
import os
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path

import msgspec
from msgspec.structs import replace

from proctor._config.resolve import resolve
from proctor._diagnose.causes import BY_NAME
from proctor._diagnose.experiments import Stopped
from proctor._diagnose.running.runner import TargetRunner
from proctor._diagnose.running.side_by_side import started_as_module
from proctor._diagnose.setup import Setup
from proctor._model.experiment import IN_PROCESS
from proctor._model.secrets import is_secret
from proctor._model.spelling import option_words
from proctor._model.summary import Attempt, Step, Summary, TestResult
from proctor._os import shell
from proctor._store.files import write_whole
from proctor._store.runs import state_directory

_CARRIED = ("timeout", "leaks", "isolate", "preload", "private", "gpus", "wipe", "python", "cpus", "load", *IN_PROCESS)
_MOST_IDS = 12  # on a command line; a longer order goes into a file
_LOOKS_AT_A_SHUFFLE = 6


@dataclass(frozen=True)
class Failure:
    setup: Setup
    rate: float  # how often it fails under the setup
    hangs: bool = False
    any_hash_seed: bool = False  # nothing suggests that the hash seed has a part in it

    @property
    def is_certain(self) -> bool:
        by_timing = any(BY_NAME[each.cause].by_timing and each.cause != "cpus" for each in self.setup.conditions)
        return self.rate == 1 and not self.setup.beside and not by_timing


def first_test_of(module: str, runner: TargetRunner) -> str:
    """Running any test of a module imports it."""
    return next((test for test in runner.suite.tests if runner.module_of(test) == module), module)


class Reproduction:
    def __init__(self, runner: TargetRunner, failure: Failure) -> None:
        self._runner, self._suite, self._failure, self._setup = runner, runner.suite, failure, failure.setup
        self._defaults = resolve()  # what a bare `proctor run` would have

    def command(self) -> str:
        setup = self._setup
        words = [*_launcher(), "run" if self._suite.runner == "pytest" else "unittest", *self._proctor_options()]
        if (by_id := self._naming_the_tests()) and self._works(by_id):
            args = by_id
            workers = len(setup.beside) + 1 if setup.beside else 0
            words += option_words("workers", workers) if not setup.is_alone or self._defaults.workers else []
        else:
            args = self._naming_the_modules()
            try:
                words += ["--like", self._write_order()]
            except OSError:
                args = by_id or args
        args += [word for each in setup.conditions for word in each.args]
        return " ".join(
            [*map(shell.quote, words), *self._variables(), "--", *map(shell.quote, self._suite.masker.arguments(args))]
        )

    def _proctor_options(self) -> list[str]:
        failure = self._failure
        wanted = replace(self._suite.settings_under(self._setup.conditions), retries=0, shard=None)
        if failure.hangs:
            limit = self._runner.limit_for_all(self._setup)
            wanted = replace(wanted, timeout=float(min(wanted.timeout or limit, limit)))
        words = []
        for name in (*_CARRIED, "retries", "shard"):
            if (value := getattr(wanted, name)) != getattr(self._defaults, name):
                words += option_words(name, value) or [f"--no-{name.replace('_', '-')}"]
        if not failure.is_certain:
            # With so many rounds, a failure at that rate is missed less than once in a thousand.
            words += ["--until-fail", "--repeat", str(min(200, round(10 / failure.rate)) if failure.rate else 100)]
        return words

    def _variables(self) -> list[str]:
        """Quoted. A secret's value is left for the shell to fill in."""
        words = []
        for name, value in self._suite.settings_under(self._setup.conditions).env.items():
            if self._defaults.env.get(name) != value and not (name == "PYTHONHASHSEED" and self._failure.any_hash_seed):
                words += [
                    "--env",
                    shell.with_own_value(name) if is_secret(name, value) else shell.quote(f"{name}={value}"),
                ]
        return words

    def _keeping_the_order(self) -> list[str]:
        is_shuffled = self._suite.step.random_seed is not None and (self._setup.before or self._setup.imports)
        return ["--randomly-dont-reorganize"] if is_shuffled else []

    def _naming_the_tests(self) -> list[str] | None:
        """None where a list of ids cannot say it."""
        setup = self._setup
        if setup.imports is None or (
            setup.beside and (setup.before or setup.imports or max(map(len, setup.beside)) > 1)
        ):
            return None
        names = [first_test_of(module, self._runner) for module in setup.imports]
        names += [*setup.other_workers_tests, *setup.before, self._runner.target]
        is_repeated = self._suite.runner == "pytest" and len(set(names)) < len(names)  # pytest runs each id once
        if is_repeated or len(names) > _MOST_IDS:
            return None
        return [*self._suite.naming(names), *self._keeping_the_order()]

    def _naming_the_modules(self) -> list[str]:
        modules = self._runner.modules_of(self._setup)
        if modules is None or self._suite.runner == "unittest":
            return [*self._suite.args, *self._keeping_the_order()]
        if not self._setup.imports_in_turn:
            places = {module: at for at, module in enumerate(dict.fromkeys(self._modules_in_order()))}
            modules.sort(key=lambda module: places.get(module, len(places)))
        return [*self._suite.naming(modules), *self._keeping_the_order()]

    def _modules_in_order(self) -> list[str]:
        return [module for module, _ in groupby(map(self._suite.module_of, self._suite.tests))]

    def _works(self, args: Sequence[str]) -> bool:
        """pytest regroups tests, plugins sort or shuffle them, and unittest finds some only by discovery."""
        setup, target, session = self._setup, self._runner.target, self._suite.session
        if setup.is_alone and re.fullmatch(r"[\w/.:-]+", target) and "discover" not in self._suite.args[:1]:
            return True
        due = [*setup.before, target]
        limits = dict.fromkeys([*due, *setup.other_workers_tests], self._runner.limit_for_all(setup))
        job = self._suite.job(setup.conditions, limits=limits, args=args)
        job = replace(job, settings=replace(job.settings, workers=len(setup.beside) + 1 if setup.beside else 0))
        try:
            result = session.execute(job)
            if setup.beside:
                return len({each.worker for test in result.summary.tests for each in test.attempts}) > len(setup.beside)
            # The order may be right and the outcome not, since modules are imported in the order given.
            if self._failure.is_certain and self._runner.outcome(result).verdict != "failed":
                return False
            looks = range(_LOOKS_AT_A_SHUFFLE if len(set(due)) > 1 and self._may_shuffle() else 0)
            listings = (session.execute(replace(job, list_only=True)) for _ in looks)
            return all(
                [test.id for test in each.summary.tests][-len(due) :] == due for each in chain([result], listings)
            )
        except Stopped:
            return setup.is_alone

    def _may_shuffle(self) -> bool:
        step, modules = self._suite.step, self._modules_in_order()
        if any(re.search("pytest.*(random(?!ly)|shuffle)", name) for name in step.packages):
            return self._suite.runner == "pytest"
        if step.random_seed is None and len(modules) > len(set(modules)):
            return True
        for folder in Path(self._suite.module_of(self._runner.target)).parents:
            with contextlib.suppress(OSError):
                text = Path(step.root, folder, "conftest.py").read_bytes()
                if b"pytest_collection" in text and re.search(b"random|shuffle", text):
                    return True
        return False

    def _write_order(self) -> str:
        """A summary of a run that never was, from which --like takes each worker's order. Raises OSError."""
        setup = self._setup
        orders = [*setup.beside, (*setup.before, self._runner.target)]
        tests = [
            TestResult(id=test, verdict="not_run", attempts=[Attempt(verdict="not_run", worker=f"gw{index}", start=at)])
            for index, order in enumerate(orders)
            for at, test in enumerate(order)
        ]
        step = Step(runner=self._suite.runner, workers=len(orders) if setup.beside else 0)
        content = msgspec.json.encode(Summary(exit_code=1, counts={"not_run": len(tests)}, tests=tests, steps=[step]))
        path = state_directory(create=True) / "why" / f"{hashlib.sha256(content).hexdigest()[:12]}.json"
        write_whole(path, content)
        return os.path.relpath(path)


def _launcher() -> list[str]:
    """proctor as it was started."""
    if started_as_module():
        return [sys.executable, "-m", "proctor"]
    found = shutil.which("proctor")
    same = found is not None and os.path.realpath(found) == os.path.realpath(sys.argv[0])
    return ["proctor" if same else os.path.abspath(sys.argv[0])]
