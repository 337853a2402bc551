"""What the next run must cover, given what was saved and how the earlier runs went."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from proctor._model import verdicts
from proctor._model.summary import BAD, Summary

_CUT_SHORT = (verdicts.INTERRUPTED, verdicts.INTERNAL_ERROR, verdicts.USAGE_ERROR)


@dataclass
class Selection:
    """Work stays due until a run has done it, so nothing is lost to a syntax error or a cancelled run."""

    everything: bool = True  # is due
    due: set[Path] = field(default_factory=set)  # test modules
    failures: dict[str, Path] = field(default_factory=dict)  # by id, each with its module
    modules: dict[Path, str] = field(default_factory=dict)  # all that are known, each with pytest's name for it

    def add(self, importers: Iterable[set[Path]]) -> None:
        """`importers` has the test modules of each changed file. A file without any may affect every test."""
        for modules in importers:
            self.due |= modules
            self.everything |= not modules
        self.everything |= self.due >= self.modules.keys()

    def learn(self, summary: Summary, ran: set[Path] | None, real_id: Callable[[str], str]) -> bool:
        """`ran` has the modules that were to run in full, or is None for all. Returns whether the run finished."""
        root = Path(summary.steps[-1].root if summary.steps else "")
        complete = summary.exit_code not in _CUT_SHORT and bool(summary.steps) and summary.steps[-1].state == "ran"
        if complete and ran is None:
            self.everything, self.modules, self.due = False, {}, set()
        self.due -= ran if complete and ran else set()
        paths = {name: root / name for name in {test.module for test in summary.tests}}
        self.modules |= {path: name for name, path in paths.items()}
        for module in (each for step in summary.steps for each in step.modules):
            name = module.id.partition("::")[0]
            self.modules[root / name] = name
            self.due.update([root / name] * (module.verdict == "failed"))
        earlier, self.failures = self.failures, {} if complete else self.failures
        for test in summary.tests:
            name = real_id(test.id)
            if test.verdict in BAD or (test.verdict == "not_run" and name in earlier):
                self.failures[name] = paths[test.module]
            elif test.verdict == "not_run":  # as after -x
                self.due.add(paths[test.module])
            else:
                self.failures.pop(name, None)
        return complete
