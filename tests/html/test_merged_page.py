"""The page of a merged run whose shards differ in seed, host, artifacts and start-up."""

import pytest
from report.builders import Run

from proctor._model.shards import digest
from proctor._model.summary import Artifact, Attempt, Incident, Shard
from proctor._report.html import run_page
from proctor._report.html.timeline import lay_out
from proctor._report.merge.join import merge
from proctor._report.merge.shards import ShardRun

IDS = ["a.py::one", "a.py::two", "a.py::three"]

# The words of a table that the browser has broken across lines.
BROKEN_WORDS = """
const walker = document.createTreeWalker(document.querySelector(arguments[0]), NodeFilter.SHOW_TEXT), broken = [];
while (walker.nextNode()) for (const word of walker.currentNode.data.matchAll(/\\w+/g)) {
  const range = document.createRange();
  range.setStart(walker.currentNode, word.index);
  range.setEnd(walker.currentNode, word.index + word[0].length);
  if (range.getClientRects().length > 1) broken.push(word[0]);
}
return broken;
"""


def shard(index):
    """The first is green, the second misses an artifact, and the third cannot load its conftest."""
    run = Run(plan="nightly", host=f"runner{index}")
    built = {"artifacts": [Artifact(path="bench.json", sha256="ab12", size=9)]}
    missed = {
        "incidents": [Incident(kind="gate", phase="run", subject="benchmark", detail="bench.json is missing", at=1)]
    }
    command = {"name": "benchmark", "runner": "exec", "args": ["python", "benchmarks/throughput.py"], "duration": 1}
    run.step({"benchmark": Attempt(verdict="passed", duration=1)}, **command, **(missed if index == 2 else built))
    step = {
        "name": "integration",
        "start": 1,
        "duration": 1,
        "hash_seed": f"{index}00",
        "settings": {"shard": (index, 3)},
    }
    if index == 3:
        error = Incident(
            kind="error", phase="startup", detail="conftest.py failed", report="No module named plots", at=2
        )
        run.step(runner_status=4, gated=False, incidents=[error], **step)
    else:
        division = Shard(index=index, count=3, selected=3, selection=digest(IDS))
        run.step({IDS[index - 1]: Attempt(verdict="passed", start=1.2, duration=0.5)}, shard=division, **step)
    return ShardRun(f"{index}.json", run.summary())


@pytest.fixture
def merged():
    return merge([shard(index) for index in (1, 2, 3)])


@pytest.mark.firefox_too
def test_each_shard_keeps_its_own_facts(tab, merged):
    tab.open(run_page(merged))
    first, second, third = (" ".join(row.split()) for row in tab.texts("#shards tbody tr"))
    assert first == "✓green 1/3 2 passed runner1, seed 100 2.5s"
    assert "bench.json is missing runner2, seed 200" in second
    assert "conftest.py failed runner3, seed 300" in third
    assert tab.text(".reason").startswith("shard 3: ")
    assert [where.split(" · ")[0] for where in tab.texts(".incident .where")] == [
        "benchmark, shard 2",
        "integration, shard 3",
    ]
    assert ["artifact" in row for row in tab.texts("#steps tbody tr")[::2]] == [True, False, True]
    assert "shard2/main" in tab.open(run_page(merged), "#test=benchmark").details("benchmark")


def test_steps_and_incidents_lie_in_their_shards_lanes(merged):
    rows = [(row.lane, row.kind) for row in lay_out(merged).rows if row.machine == "shard2"]
    assert rows == [("shard2", "steps"), ("shard2", "incidents"), ("shard2/main", "tests")]


def test_the_tables_break_no_word_on_a_phone(tab, merged):
    tab.open(run_page(merged), width=360)
    assert [tab.run(BROKEN_WORDS, table) for table in ("#steps table", "#shards table")] == [[], []]
