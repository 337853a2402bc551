"""`--like RUN`: what to run here so that it goes as a recorded run went."""

import os
import platform
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from proctor._agent.experiments import limits
from proctor._config.command_line import split_options
from proctor._config.resolve import merge
from proctor._diagnose import safe_arguments
from proctor._diagnose.safe_arguments import Checkout
from proctor._model.errors import UsageError
from proctor._model.experiment import IN_PROCESS
from proctor._model.secrets import MASK
from proctor._model.settings import Settings
from proctor._model.spelling import option_words, printable, show_option
from proctor._model.summary import BAD, Runner, Step, Summary, TestResult
from proctor._model.text import plural, shorten
from proctor._os import shell
from proctor._os.machine import allowed_cpus, usable_cpus
from proctor._report.merge.shards import one_shard
from proctor._store.runs import load_run

_TAKEN = (
    *("timeout", "startup_timeout", "shutdown_timeout", "deadline", "grace", "leaks", "retries", "retry_on"),
    *("fail_flaky", "dist", "isolate", "no_fork", "min_ran", "min_ran_per_module", "max_skipped", "forbid_skip"),
    *("load", "repeat", "until_fail", "recheck", "timings", "max_memory", "allow_leak", "retry_delay", "fast"),
)
_REFUSED = ("wipe", "python", "preload", "require", "json", "junitxml")
_VARIABLES = ("CI", "LANG", "LC_ALL", "OMP_NUM_THREADS", "TZ")  # whose values every summary has
_MOST_PROCESSES = 256  # of workers, and of busy processes; no summary gets to start more
_LONGEST_LIST = 12


@dataclass
class Imitation:
    """The fields are named as those of the engine's Job."""

    args: list[str]
    layer: dict[str, Any] = field(default_factory=dict)  # Settings' field names to values
    hash_seed: str | None = None
    random_seed: int | None = None
    order: list[list[str]] | None = None
    description: str = ""
    left_out: list[str] = field(default_factory=list)  # as they would be typed
    masked: list[str] = field(default_factory=list)
    unmatched: list[str] = field(default_factory=list)

    @property
    def sentences(self) -> list[str]:
        """To print before the run: what will run, and how that differs from the recorded run."""
        return [self.description, *self.omissions(), *(printable(f"Not matched: {each}.") for each in self.unmatched)]

    def omissions(self) -> list[str]:
        lists = {
            "Left out, unless you give them yourself": self.left_out,
            "Masked as secrets in that run, so give them yourself": self.masked,
        }
        return [printable(f"{title}: {shorten(' '.join(words), 2000)}") for title, words in lists.items() if words]


def imitate(
    run: str, runner: Runner = "pytest", args: Sequence[str] = (), given: Mapping[str, Any] | None = None
) -> Imitation:
    """How to run like RUN, which is an id, a directory or a summary file. Raises UsageError.

    `args` and `given` are the user's own arguments and options, which win. Of several steps, rounds or shards, the
    first that went badly is taken. A command is never taken from a summary: for `exec`, `args` is the command.
    """
    summary = one_shard(load_run(run))
    return imitate_step(summary, choose_step(summary, runner), runner, args, given or {})


def choose_step(summary: Summary, runner: Runner) -> Step:
    ran = [step for step in summary.steps if step.state == "ran"]
    if not ran:
        raise UsageError("--like: no step of that run was started, so there is nothing to imitate")
    troubled = {(test.step, test.round) for test in summary.tests if went_badly(test)}
    return min(
        ran, key=lambda step: (step.runner != runner, (step.name, step.round) not in troubled, not step.exit_code)
    )


def tests_of(summary: Summary, step: Step) -> list[TestResult]:
    return [test for test in summary.tests if (test.step, test.round) == (step.name, step.round)]


def went_badly(test: TestResult) -> bool:
    return test.verdict in BAD or test.flaky


def worker_orders(tests: Sequence[TestResult]) -> list[list[TestResult]]:
    """What each worker ran, in order. Tests that never started are dealt out after the rest."""
    by_worker = defaultdict(list)
    for test in sorted((test for test in tests if test.attempts), key=lambda test: test.attempts[0].start):
        by_worker[test.attempts[0].worker].append(test)
    orders = [by_worker[name] for name in sorted(by_worker, key=lambda name: (len(name), name))] or [[]]
    for index, test in enumerate(test for test in tests if not test.attempts):
        orders[index % len(orders)].append(test)
    return orders


def _worker_of(test: TestResult) -> str:
    return test.attempts[0].worker if test.attempts else "gw0"


def imitate_step(
    summary: Summary, step: Step, runner: Runner, args: Sequence[str], given: Mapping[str, Any]
) -> Imitation:
    own = merge([dict(given)])
    given = {name: getattr(own, name) for name in given}
    checkout = Checkout(summary.cwd, step.root)
    like = Imitation(list(args))
    if runner == "exec" and not args:
        theirs = f" (it ran: {shorten(shell.join(step.args), 300)})" if step.runner == "exec" else ""
        raise UsageError(printable(f"--like takes no command from a summary; give it after --{theirs}"))
    if step.runner != runner:
        like.unmatched.append(f"that run used {step.runner}, not {runner}, so only its conditions are taken")
    elif runner != "exec":
        _take_arguments(like, step, checkout)
        _take_order(like, step, tests_of(summary, step), given)
    _take_options(like, step.settings, given)
    _take_variables(like, summary, step.settings, given, checkout)
    if runner != "exec":
        _take_in_process_conditions(like, summary, step.settings, given)
    _take_seeds(like, step, given)
    like.unmatched += _match_machine(like, summary, step, given) + _software_differences(step, given)
    like.description = printable(_describe(like, summary, step, runner, given))
    return like


def _take_arguments(like: Imitation, step: Step, checkout: Checkout) -> None:
    """The user's arguments come last, and their paths stand in for the run's."""
    sort_out = (
        safe_arguments.safe_pytest_arguments if step.runner == "pytest" else safe_arguments.safe_unittest_arguments
    )
    theirs = sort_out(step.args, checkout)
    like.left_out += [shell.quote(word) for word in theirs.left_out if word not in like.args]
    own_names = {word.partition("=")[0] for word in like.args}
    if not own_names >= {word.partition("=")[0] for word in theirs.masked if word != MASK}:
        like.masked += map(shell.quote, theirs.masked)
    if sort_out(like.args, Checkout(os.getcwd(), "")).targets:
        like.args = [*theirs.options, *like.args] if step.runner == "pytest" else [*like.args, *theirs.options]
    else:
        like.args = [*theirs.targets, *theirs.options, *like.args]


def _take_order(like: Imitation, step: Step, tests: Sequence[TestResult], given: Mapping[str, Any]) -> None:
    """A worker that ran nothing is kept, so that the others keep their names."""
    orders = worker_orders(tests)
    if hidden := [test.id for test in tests if MASK in test.id]:
        like.unmatched.append(
            f"a secret is masked in the ids of these tests, so they may not be found: {_some(hidden)}"
        )
    if not tests:
        like.layer["workers"] = max(0, min(step.workers, _MOST_PROCESSES))
    elif "workers" in given or len(orders) > _MOST_PROCESSES:
        started = sorted(tests, key=lambda test: test.attempts[0].start if test.attempts else float("inf"))
        like.order = [[test.id for test in started]]
    else:
        idle = {f"gw{number}": list[str]() for number in range(min(step.workers, _MOST_PROCESSES))}
        named = {_worker_of(order[0]): [test.id for test in order] for order in orders}
        like.order = list((idle | named if named.keys() <= idle.keys() else named).values())
        like.layer["workers"] = len(like.order) if step.workers else 0


def _take_options(like: Imitation, settings: Settings, given: Mapping[str, Any]) -> None:
    defaults = Settings()
    for name in _TAKEN:
        if (value := getattr(settings, name)) == getattr(defaults, name):
            continue
        if _is_sound(name, value):
            like.layer[name] = value
        else:
            like.left_out.append(show_option(name, value))
    if private := tuple(name for name in settings.private if name.isidentifier()):
        like.layer["private"] = private
    for name in _REFUSED:
        if (value := getattr(settings, name)) and name not in given:
            like.left_out.append(show_option(name, value))


def _is_sound(name: str, value: Any) -> bool:
    """A summary's types are checked as it is read, but not its ranges."""
    if name in ("forbid_skip", "allow_leak"):
        try:
            return all(re.compile(each) for each in value)
        except (re.error, RecursionError, OverflowError):
            return False
    if isinstance(value, int | float):
        most = {"load": _MOST_PROCESSES, "max_memory": 2**60}.get(name, 10**9)
        return (1 if name == "repeat" else 0) <= value <= most
    return True


def _take_variables(
    like: Imitation,
    summary: Summary,
    settings: Settings,
    given: Mapping[str, Any],
    checkout: Checkout,
) -> None:
    own, taken = given.get("env", {}), {}
    for name in _VARIABLES:
        value = summary.machine.values.get(name)
        if name in ("LANG", "LC_ALL") and _is_only_here(name, summary):
            taken[name] = ""  # Python reads the locale before proctor could remove the variable; empty counts as unset
        elif value is not None and value != os.environ.get(name) and re.fullmatch(r"(\w[\w.@,:+/-]*)?", value):
            taken[name] = value
    for name, value in settings.env.items():
        here = None if safe_arguments.is_loader_variable(name) or MASK in value else checkout.translate(value)
        if here is not None:
            taken[name] = here if os.path.isabs(value) else value
        elif name not in own:
            (like.masked if MASK in value else like.left_out).append(show_option("env", {name: value}))
    taken.pop("PYTHONHASHSEED", None)
    if taken := {name: value for name, value in taken.items() if name not in own}:
        like.layer["env"] = taken


def _take_in_process_conditions(
    like: Imitation, summary: Summary, settings: Settings, given: Mapping[str, Any]
) -> None:
    """The run's own options, its lower resource limits, and the absence of variables that are set here."""
    here, machine = limits.current(), summary.machine
    lower = [
        f"{name}={value}"
        for name, value in machine.limits.items()
        if name in here and value >= 0 and (here[name] == limits.UNLIMITED or value < here[name])
    ]
    set_anyway = {*like.layer.get("env", ()), *given.get("env", ())}
    absent = [name for name in _VARIABLES if _is_only_here(name, summary) and name not in set_anyway]
    wanted = {name: getattr(settings, name) for name in IN_PROCESS}
    wanted |= {"ulimit": (*lower, *settings.ulimit), "unset_env": (*absent, *settings.unset_env)}
    for name, value in wanted.items():
        if value not in (None, ()):
            try:
                like.layer |= split_options(option_words(name, value))[0]  # this checks the values
            except UsageError:
                like.left_out.append(show_option(name, value))


def _is_only_here(variable: str, summary: Summary) -> bool:
    return variable in os.environ and bool(summary.machine.variables) and variable not in summary.machine.variables


def _take_seeds(like: Imitation, step: Step, given: Mapping[str, Any]) -> None:
    own = "PYTHONHASHSEED" in given.get("env", {})
    if not own and re.fullmatch(r"[0-9]{1,10}", step.hash_seed) and int(step.hash_seed) < 2**32:
        like.hash_seed = step.hash_seed
    like.random_seed = step.random_seed


def _match_machine(like: Imitation, summary: Summary, step: Step, given: Mapping[str, Any]) -> list[str]:
    unmatched = []
    there, here = step.cpus or summary.machine.cpus, usable_cpus()
    if "cpus" not in given and 0 < there < here and allowed_cpus():
        like.layer["cpus"] = there
    elif "cpus" not in given and 0 < there != here:
        unmatched.append(f"it had {there} CPUs, and this machine has {here}")
    if summary.machine.gpus or step.settings.gpus:
        from proctor._os.gpus import visible_gpus

        ours = [gpu.name for gpu in visible_gpus()]
        theirs = [name.partition(": ")[2] or name for name in summary.machine.gpus]
        if ours and step.settings.gpus:
            like.layer["gpus"] = "auto"
        if ours != theirs or not ours:
            unmatched.append(f"its GPUs were {_some(theirs) or 'not listed'}, and here are {_some(ours) or 'none'}")
    known = {*os.environ, *like.layer.get("env", ()), *given.get("env", ()), "PYTHONHASHSEED", "OLDPWD", "_"}
    if missing := sorted(set(summary.machine.variables) - known):
        missing.sort(key=lambda name: name.startswith(("GITHUB_", "RUNNER_", "ACTIONS_")))
        unmatched.append(f"these variables were set there, and their values are not recorded: {_some(missing)}")
    return unmatched


def _software_differences(step: Step, given: Mapping[str, Any]) -> list[str]:
    if not step.python and not step.packages:
        return []
    if given.get("python"):
        return [f"it ran Python {step.python}; that and its packages were not compared with {given['python']}"]
    from importlib import metadata

    def normal(name: str) -> str:
        return re.sub(r"[-_.]+", "-", name).lower()

    found = []
    if step.python and step.python != platform.python_version():
        found.append(f"it ran Python {step.python}, and this is {platform.python_version()}")
    ours = {normal(each.name or ""): each.version for each in reversed(list(metadata.distributions()))}
    theirs = {normal(name): version for name, version in step.packages.items()}
    changed = [
        f"{name} {version} ({ours.get(name, 'missing')} here)"
        for name, version in sorted(theirs.items(), key=lambda item: (item[0] not in ours, item[0]))
        if ours.get(name) != version
    ]
    changed += [f"{name} (only here)" for name in sorted(ours) if theirs and name not in theirs and "pytest" in name]
    return [*found, f"packages differ: {_some(changed)}"] if changed else found


def _describe(like: Imitation, summary: Summary, step: Step, runner: Runner, given: Mapping[str, Any]) -> str:
    source = f"run {summary.id}".strip()
    source += f", step {step.name}" if step.name else ""
    source += f", round {step.round}" if step.round > 1 else ""
    source += f" (commit {summary.commit[:10]})" if summary.commit else ""
    layer = {name: value for name, value in like.layer.items() if value and (name == "env" or name not in given)}
    parts = [shell.join(like.args if runner == "exec" else [runner, *like.args])]
    if layer:
        parts.append("with " + " ".join(show_option(name, value) for name, value in layer.items()))
    if like.hash_seed:
        parts.append(f"hash seed {like.hash_seed}")
    if like.random_seed is not None:
        parts.append(f"random seed {like.random_seed}")
    if like.order:
        bad = sum(map(went_badly, tests_of(summary, step)))
        whose = "each worker's" if len(like.order) > 1 else "its"
        parts.append(f"{plural(sum(map(len, like.order)), 'test')} in {whose} order ({bad:,} went badly there)")
    return f"Like {source}: {', '.join(parts)}."


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _LONGEST_LIST:,} more" if len(names) > _LONGEST_LIST else ""
    return ", ".join(names[:_LONGEST_LIST]) + more
