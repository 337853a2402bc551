"""A suite's tests: listing them, finding the one that the user means, and making jobs that run some of them."""

import heapq
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import asdict, replace

from proctor._config.resolve import merge
from proctor._diagnose.running.session import Result, Session
from proctor._diagnose.safe_arguments import group_pytest_arguments
from proctor._diagnose.setup import Condition
from proctor._model.errors import UsageError, nearest
from proctor._model.gates import without_gates
from proctor._model.job import Job
from proctor._model.settings import Settings
from proctor._model.signatures import first_line
from proctor._model.summary import Runner
from proctor._model.text import plural
from proctor._model.verdicts import NOTHING_COLLECTED
from proctor._store.masking import Masker

# These choose tests by what earlier runs left in pytest's cache, wait for a person, run no test, or stop early.
_UNWANTED = {
    "pytest": """--lf --last-failed --ff --failed-first --nf --new-first --sw --stepwise --sw-skip --stepwise-skip --pdb
        --trace --co --collect-only --collectonly --setup-only --setup-plan""".split(),  # noqa: SIM905
    "unittest": ["-f", "--failfast"],
}
# Whatever the user's arguments and addopts say, an experiment must get as far as its last test.
_ALWAYS = {"pytest": ["--maxfail=0", "--continue-on-collection-errors", "--tb=short"], "unittest": []}
_SHORTEST_START_LIMIT = 15.0  # seconds
SLOWDOWN = 10  # times its longest measured duration, after which something counts as hung
_SHORTLIST = 200  # difflib takes seconds over a large suite


@dataclass(frozen=True)
class Selection:
    """What the user asks to have run."""

    runner: Runner
    args: Sequence[str]
    settings: Settings  # with the hash seed that all experiments share among its variables

    def masker(self) -> Masker:
        return Masker({**os.environ, **self.settings.env}, self.args)


class Suite:
    """Raises Stopped as it is made."""

    def __init__(self, session: Session, selection: Selection) -> None:
        self.session, self.runner, self.settings = session, selection.runner, selection.settings
        self.args = [word for word in selection.args if word not in _UNWANTED[self.runner]]
        self.masker = selection.masker()
        self.durations: dict[str, float] = {}  # the latest of each test
        self._start_limit = max(_SHORTEST_START_LIMIT, session.budget / 3) if session.budget else math.inf
        self.listing: Result = session.execute(replace(self.job(), list_only=True))
        self.step = self.listing.summary.steps[0]
        self._modules = {test.id: test.module for test in self.listing.summary.tests}
        self.tests = list(self._modules)
        self._start_limit = max(_SHORTEST_START_LIMIT, SLOWDOWN * self.listing.duration)

    @property
    def patience(self) -> float:
        """Seconds for a test whose duration is not known."""
        return self.session.budget / 8 or self.settings.timeout or 600.0

    def settings_under(self, conditions: Sequence[Condition]) -> Settings:
        return merge([asdict(self.settings), *(each.options for each in conditions)])

    def job(
        self,
        conditions: Sequence[Condition] = (),
        order: Sequence[Sequence[str]] | None = None,
        limits: dict[str, float] | None = None,
        args: Sequence[str] | None = None,
        crowding: float = 1.0,
    ) -> Job:
        """`order` has each worker's tests. `crowding` is how many processes will want each CPU."""
        settings, real_id = self.settings_under(conditions), self.session.real_id
        start_limit = min(settings.startup_timeout or math.inf, self._start_limit * crowding)
        settings = replace(
            _for_experiments(settings),
            workers=len(order) if order and len(order) > 1 else 0,
            startup_timeout=start_limit if start_limit < math.inf else 0.0,
        )
        extra = [word for each in conditions for word in each.args]
        return Job(
            self.runner,
            [*(self.args if args is None else args), *extra, *_ALWAYS[self.runner]],
            settings,
            order=None if order is None else [list(map(real_id, tests)) for tests in order],
            limits={real_id(test): seconds for test, seconds in (limits or {}).items()},
            output="log",
            forked=not settings.no_fork,
            experiment={key: value for each in conditions for key, value in each.experiment.items()},
        )

    def module_of(self, test: str) -> str:
        return self._modules.get(test) or test.partition("::")[0]

    def modules(self) -> Sequence[str]:
        """pytest does not tell which modules gave no selected test, so all that are named like tests are offered."""
        found, root = set(self._modules.values()), self.step.root
        for folder, folders, files in os.walk(root) if self.runner == "pytest" else ():
            folders[:] = [name for name in folders if name[0] != "." and name not in ("node_modules", "__pycache__")]
            if "pyvenv.cfg" in files:
                folders.clear()
            names = (name for name in files if "test" in name and name.endswith(".py") and name != "conftest.py")
            found.update(os.path.relpath(os.path.join(folder, name), root).replace(os.sep, "/") for name in names)
        return sorted(found)

    def naming(self, names: Sequence[str]) -> list[str]:
        """The runner's arguments, with these ids or modules in place of those that say where the tests are."""
        names = list(map(self.session.real_id, names))
        if self.runner == "unittest":
            return [*names, *(word for word in self.args if word in ("-b", "--buffer"))]
        return [*map(self._argument, names), *self._options_only()]

    def _argument(self, name: str) -> str:
        path, separator, rest = name.partition("::")
        path = os.path.relpath(os.path.join(self.step.root, path))
        return ("./" if path.startswith(("-", "@")) else "") + path + separator + rest

    def _options_only(self) -> list[str]:
        def holds_tests(folder: str) -> bool:
            modules = (os.path.realpath(os.path.join(self.step.root, each)) for each in set(self._modules.values()))
            return any(each.startswith(os.path.realpath(folder) + os.sep) for each in modules)

        kept: list[str] = []
        for group in group_pytest_arguments(self.args):
            after_option = bool(kept) and kept[-1].startswith("--") and "=" not in kept[-1]
            if group[0].startswith("-") or (after_option and os.path.isdir(group[0]) and not holds_tests(group[0])):
                kept += group
        return [word for word in kept if word != "--pyargs"]

    # Finding a test.

    def find(self, wanted: str) -> str | None:
        """The id of the one test that is meant, or None if there is none. Raises UsageError if there are several."""
        name = self._as_id(wanted)
        if exact := [each for each in (wanted, name) if each in self._modules]:
            return exact[0]
        starts = (f"{name}.",) if self.runner == "unittest" else (f"{name}::", f"{name}[", f"{name}/")
        if len(found := [each for each in self.tests if each.startswith(starts)]) > 1:
            raise UsageError(f"{wanted} is {plural(len(found), 'test')}; name one, such as {', '.join(found[:3])}")
        return found[0] if found else None

    def _as_id(self, wanted: str) -> str:
        """Ids begin at pytest's rootdir, and paths on a command line at the working directory."""
        path, separator, rest = wanted.partition("::")
        if self.runner == "pytest" and self.step.root and os.path.exists(path):
            return os.path.relpath(path, self.step.root).replace(os.sep, "/") + separator + rest
        return wanted

    def trouble_with_module_of(self, wanted: str) -> str | None:
        name = self._as_id(wanted)

        def holds_it(module: str | None) -> bool:
            return f"{name}::".startswith(f"{module}::") or (
                self.runner == "unittest" and name.startswith(f"{module}.")
            )

        for each in self.step.modules:
            if holds_it(each.id):
                trouble = "cannot be collected" if each.verdict == "failed" else "skips itself"
                return f"{each.id} {trouble}: {first_line(each.message)}"
        incidents = self.listing.summary.incidents
        return next((f"{each.subject}: {each.detail}" for each in incidents if holds_it(each.subject)), None)

    def why_empty(self) -> str:
        if self.step.runner_status == NOTHING_COLLECTED or not self.listing.summary.reason:
            return f"{self.runner} selects no test here"
        return f"{self.runner} could not list the tests: {first_line(self.listing.summary.reason)}"


def find_test(session: Session, wanted: str, selections: Sequence[Selection]) -> tuple[Suite, str]:
    """The first of the selections that holds the test, and the test's id. Raises UsageError or Stopped."""
    suites = []
    for selection in selections:
        suites.append(suite := Suite(session, selection))
        if target := suite.find(wanted):
            return suite, target
    if trouble := next(filter(None, (suite.trouble_with_module_of(wanted) for suite in suites)), None):
        raise UsageError(f"no test is named {wanted}: {trouble}")
    if not (ids := list(dict.fromkeys(test for suite in suites for test in suite.tests))):
        raise UsageError(f"no test is named {wanted}: {suites[0].why_empty()}")
    pieces = {wanted[start : start + 4] for start in range(0, min(len(wanted), 200), 2)}
    shortlist = heapq.nlargest(_SHORTLIST, ids, key=lambda each: (sum(piece in each for piece in pieces), -len(each)))
    close = ", ".join(nearest(wanted, shortlist, 3))
    raise UsageError(f"no test that {suites[0].runner} selects is named {wanted}; the nearest: {close}")


def _for_experiments(settings: Settings) -> Settings:
    """No second tries, no gates and no shards; and no long wait for processes to leave, once the verdict is in."""
    return replace(
        without_gates(settings),
        retries=0,
        overrides=tuple(replace(each, retries=None, quarantine="", until=None) for each in settings.overrides),
        shard=None,
        shard_by=None,
        timings=False,
        deadline=0.0,
        grace=min(settings.grace, 0.5),
        shutdown_timeout=min(settings.shutdown_timeout or math.inf, 5.0),
        env=settings.env | {"PROCTOR_REPORTS": ""},  # an IDE must not take an experiment for a result
    )
