"""Parameters that come from a set are ordered by the hash seed, and the shards must still cover each of them once."""

import pytest

SUITE = """
    import pytest
    @pytest.mark.parametrize("value", {("word", letter) for letter in "abcdefghijkl"})
    def test_value(value):
        with open("ran", "a") as log: print(value[1], file=log)
    def test_other(): pass
"""


@pytest.mark.parametrize("seeds", [(None, None), ("1", "2")], ids=["proctor's", "the user's"])
def test_every_value_runs_once(project, seeds):
    project.write({"test_a.py": SUITE})
    for shard, seed in enumerate(seeds, 1):
        env = {"PYTHONHASHSEED": seed} if seed else {}
        project.proctor("run", "--shard", f"{shard}/2", "--json", f"{shard}.json", env=env).expect(0)
    assert sorted(project.read("ran").split()) == list("abcdefghijkl")
    project.proctor("merge", "1.json", "2.json").expect(0)
