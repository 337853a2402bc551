"""What a caller asks of the engine, and how the engine talks back while it works."""

from typing import Any, Literal, Protocol

from msgspec import Struct

from proctor._model.settings import Settings
from proctor._model.summary import Runner


class Job(Struct, frozen=True, omit_defaults=True):
    """All that one step needs in one round. It can be sent to another process or host as JSON."""

    runner: Runner
    args: list[str]
    settings: Settings = Settings()
    name: str | None = None  # a plan's step; it is also the id of an `exec` step's test
    round: int = 1
    hash_seed: str | None = None  # None: the environment's, or else a new one
    random_seed: int | None = None  # for pytest-randomly
    # Just these tests, in this order, whatever the suite's own. One list runs serially unless the settings ask for
    # workers; with several, each is one worker's. An id that the collection lacks is left out, with a note.
    order: list[list[str]] | None = None
    modules: list[str] | None = None  # import no test module but these, named as in `TestResult.module`
    # Ids to run before all others. If `modules` lacks one's module, that is imported too, but gives no other test.
    first: tuple[str, ...] = ()
    limits: dict[str, float] = {}  # by test id: seconds that shorten each phase's clock
    list_only: bool = False  # select, and run nothing: the tests are recorded as `not_run`
    # inherit: proctor's own streams. tee: to the step's log, and from there to the console. log: to the log alone.
    output: Literal["inherit", "tee", "log"] = "inherit"
    forked: bool = False  # start the runner from a template, which pays when many jobs are alike
    # With `forked`: the template also holds the installed libraries that earlier jobs of this engine imported.
    warm: bool = False
    experiment: dict[str, Any] = {}  # plain data for `_agent.experiments`
    # proctor's options that were typed without `--proctor-`. The run is refused if a conftest defines one of them too.
    short_options: tuple[str, ...] = ()
    sys_path: tuple[str, ...] = ()  # the runner's `sys.path`, where it must be that of a program that called pytest
    # Under `coverage run`: the arguments for a `Coverage` in each of the runner's processes.
    coverage: dict[str, Any] = {}


class Console(Protocol):
    """Where the engine speaks while a job runs. No call may raise or block for long."""

    def say(self, text: str) -> None:
        """Print a notice on a line of its own; the text has no prefix and no final newline."""

    def notice(self, text: str) -> str:
        """What `say` would print, without the final newline, for the lead to print on proctor's behalf."""

    def echo(self, data: bytes) -> None:
        """Pass on a job's output."""

    def group_marks(self, title: str) -> tuple[str, str] | None:
        """The lines to print before and after an isolated module's results, where the log can fold them."""


class Silent:
    """A console for runs that nobody watches."""

    def say(self, text: str) -> None:
        pass

    def notice(self, text: str) -> str:
        return ""

    def echo(self, data: bytes) -> None:
        pass

    def group_marks(self, title: str) -> None:
        return None
