"""The proof that a set of shards is one whole run. Each thing that stands against it is a `gate` incident."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from proctor._model import verdicts
from proctor._model.shards import digest, without_parameters
from proctor._model.summary import Incident
from proctor._model.text import listed, plural
from proctor._report.merge.shards import ShardRun
from proctor._report.parts import Part

_NAMES_SHOWN = 10
_NOT_RED = (verdicts.GREEN, verdicts.NOTHING_COLLECTED, verdicts.NO_EVIDENCE)


def check_shards(shards: Sequence[ShardRun]) -> Iterator[Incident]:
    """Each shard must be there once, and all must come from one commit and one plan."""
    counts = [f"of {each.share[1]} shards" if each.share[1] > 1 else "no shard" for each in shards]
    if len(set(counts)) > 1:
        yield _disagreement("the files are not shards of one division", zip(counts, shards, strict=True))
    else:
        yield from _missing({each.share[0] for each in shards}, shards[0].share[1])
    names = defaultdict(list)
    for shard in shards:
        names[shard.share].append(shard.name)
    for (index, count), copies in sorted(names.items()):
        if len(copies) > 1:
            what = (
                f"shard {index} of {count} is given more than once" if count > 1 else "these are whole runs, not shards"
            )
            yield gate(f"{what}: {listed(copies, _NAMES_SHOWN)}")
    commits = [each.summary.commit or "no commit" for each in shards]
    plans = ["no plan" if each.summary.plan is None else each.summary.plan for each in shards]
    for what, values in (("commits", commits), ("plans", plans)):
        if len(set(values)) > 1:
            yield _disagreement(f"the shards are from different {what}", zip(values, shards, strict=True))


def check_coverage(
    parts: Sequence[tuple[ShardRun, Part]], shards: Sequence[ShardRun], complete: bool
) -> Iterator[Incident]:
    """In one step, the shards must have run each test of one selection once. `complete`: no shard is missing."""
    divisions = [(part.step.shard, shard) for shard, part in parts if part.step.shard]
    if len({each.by_function for each, _ in divisions}) > 1:
        seeds = [("its own" if each.by_function else "proctor's", shard) for each, shard in divisions]
        yield _disagreement("only some shards were given PYTHONHASHSEED, so they divided the tests differently", seeds)
        return
    if len({(each.selected, each.selection) for each, _ in divisions}) > 1:
        values = [(f"{plural(each.selected, 'test')} ({each.selection[:8]})", shard) for each, shard in divisions]
        yield _disagreement("the shards are from different selections of tests", values)
        return
    took_part = {shard.share for shard, part in parts if part.step.shard and part.step.gated}
    if absent := [shard for shard in shards if shard.share not in took_part]:
        # A red shard has its own reason for stopping early, and keeps the merged run red.
        if unexplained := [shard.name for shard in absent if shard.summary.exit_code in _NOT_RED]:
            yield gate(f"no share of the tests was run in {listed(unexplained, _NAMES_SHOWN)}")
        return
    if not complete:
        return
    division = divisions[0][0]
    shares = [[test.id for test in part.tests] for _, part in parts]
    if division.by_function:  # a parameter's id may differ between shards, or stand for another value
        shares = [list(map(without_parameters, share)) for share in shares]
    names = [name for share in shares for name in share]
    shards_with = Counter(name for share in shares for name in set(share))
    twice = sorted(name for name, count in shards_with.items() if count > 1)
    split_function = division.by_function and twice
    if split_function or (len(names), digest(names)) != (division.selected, division.selection):
        detail = f"the shards' {plural(len(names), 'test')} are not the {division.selected:,} selected, each once"
        report = f"in more than one shard: {listed(twice, _NAMES_SHOWN)}\n" if twice else ""
        yield gate(detail, f"{report}Every shard must be given the same --shard-by file, and the same groups.")


def gate(detail: str, report: str = "") -> Incident:
    return Incident(kind="gate", phase="run", detail=detail, report=report)


def _missing(present: set[int], count: int) -> Iterator[Incident]:
    if missing := count - sum(1 <= index <= count for index in present):
        looked_at = range(1, min(count, len(present) + _NAMES_SHOWN) + 1)  # a file may claim a billion shards
        which = listed([str(index) for index in looked_at if index not in present], _NAMES_SHOWN, missing)
        yield gate(f"shard {which} of {count} is missing" if missing == 1 else f"shards {which} of {count} are missing")


def _disagreement(detail: str, values: Iterable[tuple[str, ShardRun]]) -> Incident:
    names = defaultdict(list)
    for value, shard in values:
        names[value].append(shard.name)
    return gate(detail, "\n".join(f"{value}: {listed(files, _NAMES_SHOWN)}" for value, files in names.items()))
