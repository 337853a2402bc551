import shlex
from pathlib import Path

import pytest

from proctor._config.command_line import split_options
from proctor._config.options import FILE_OPTIONS, OPTIONS
from proctor._config.resolve import merge
from proctor._model.errors import UsageError
from proctor._model.settings import Settings


def split(line, runner="pytest"):
    return split_options(shlex.split(line), runner, "/base")


def test_every_setting_has_one_option():
    assert sorted(option.field for option in OPTIONS + FILE_OPTIONS) == sorted(Settings.__struct_fields__)


@pytest.mark.parametrize(
    ("line", "layer"),
    [
        ("--timeout 90", {"timeout": 90}),
        ("--timeout=1.5s", {"timeout": 1.5}),
        ("--deadline 1h30m --grace 250ms", {"deadline": 5400, "grace": 0.25}),
        ("--timeout 10m --timeout 0", {"timeout": 0}),
        ("-n2", {"workers": 2}),
        ("-n=2", {"workers": 2}),
        ("-n auto", {"workers": "auto"}),
        ("--numprocesses=3", {"workers": 3}),
        ("--dist worksteal", {"dist": "load"}),
        ("--dist no", {"dist": None, "workers": 0}),
        ("--dist no -n 2", {"dist": None, "workers": 2}),
        ("-n 2 --dist no", {"dist": None, "workers": 2}),
        ("--retry-on crash,timeout", {"retry_on": ("crash", "timeout")}),
        ("--recheck --no-recheck --no-fork", {"recheck": False, "no_fork": True}),
        ("--max-memory '2 GiB' --retry-delay 1m --fast", {"max_memory": 2**31, "retry_delay": 60, "fast": True}),
        ("--allow-leak gradle --allow-leak adb", {"allow_leak": ("gradle", "adb")}),
        ("--cluster host:8786", {"cluster": "host:8786"}),
        ("--cluster scheduler.json", {"cluster": str(Path("/base/scheduler.json"))}),
        ("--proctor-timeout 5 --proctor-n=2 --proctor-no-fast", {"timeout": 5, "workers": 2, "fast": False}),
        ("--cpus 2", {"cpus": 2}),
        ("--cpus 0-0", {"cpus": (0,)}),
        ("--cpus 4,0-2", {"cpus": (0, 1, 2, 4)}),
        ("--gpus 1", {"gpus": ("1",)}),
        ("--gpus '' --python ''", {"gpus": None, "python": None}),
        ("--shard 2/4", {"shard": (2, 4)}),
        ("--env A=b=c --env EMPTY=", {"env": {"A": "b=c", "EMPTY": ""}}),
        ("--private HOME --private TMPDIR", {"private": ("HOME", "TMPDIR")}),
        (
            "--junit-xml out/j.xml --json /abs.json",
            {"junitxml": str(Path("/base/out/j.xml")), "json": str(Path("/abs.json"))},
        ),
        ("--python python3", {"python": "python3"}),
        ("--python venv/bin/python", {"python": str(Path("/base/venv/bin/python"))}),
        ("--require 'gpus >= 2' --require import:a.b@src", {"require": ("gpus>=2", f"import:a.b@{Path('/base/src')}")}),
        ("--forbid-skip '-- no GPU'", {"forbid_skip": ("-- no GPU",)}),
    ],
)
def test_options_are_read(line, layer):
    assert split(line) == (layer, [])


@pytest.mark.parametrize(
    ("line", "layer", "rest"),
    [
        ("-x a.py --retries 1 -k slow b.py", {"retries": 1}, "-x a.py -k slow b.py"),
        ("a.py -- --timeout 3 -n2 -- x", {}, "a.py --timeout 3 -n2 -- x"),
        ("--time 3 --json-report --timeout-method=thread", {}, "--time 3 --json-report --timeout-method=thread"),
        ("-k '-n and b' -vm --recheck", {}, "-k '-n and b' -vm --recheck"),
        ("--deselect -new.py -rf", {}, "--deselect -new.py -rf"),
        ("-xvn 2", {"workers": 2}, "-xv"),
        ("--no-header --no-cov", {}, "--no-header --no-cov"),
    ],
)
def test_the_rest_goes_to_pytest_in_order(line, layer, rest):
    assert split(line) == (layer, shlex.split(rest))


def test_a_command_keeps_its_own_options():
    assert split("--timeout 1 make -n --json x -- y", "exec") == ({"timeout": 1}, shlex.split("make -n --json x -- y"))
    assert split("-- -odd-name --help", "exec") == ({}, ["-odd-name", "--help"])
    with pytest.raises(UsageError, match="--timout; the nearest is --timeout"):
        split("--timout 1 -- make", "exec")


def test_unittest_keeps_its_failfast():
    assert split("-f discover -s tests -n2", "unittest") == ({"workers": 2}, ["-f", "discover", "-s", "tests"])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--timeout soon", "not a duration"),
        ("--timeout -1", "not a duration"),
        ("--timeout nan", "not a duration"),
        ("--timeout 1,5", "not a duration"),
        ("--timeout " + "9" * 400, "too long"),
        ("--timeout", "needs a value"),
        ("--json --recheck", "needs a value"),
        ("--recheck=yes", "takes no value"),
        ("--leaks kil", "the nearest is kill"),
        ("--retry-on crash,timout", "the nearest is timeout"),
        ("--retries 1.5", "whole number"),
        ("--repeat 0", "1 or more"),
        ("-n many", "number of workers"),
        ("-n 100000", "0 to 4096"),
        ("--load 100000", "0 to 4096"),
        ("--dist each", "does not offer --dist each"),
        ("--tx popen", "does not offer --tx"),
        ("-xf", "does not offer --looponfail"),
        ("--looponfail", "proctor watch"),
        ("--proctor-timout 5", "the nearest is --proctor-timeout"),
        ("--env staging", "`-- --env`"),
        ("--max-memory 2", "give the unit"),
        ("--allow-leak ''", "empty"),
        ("--cpus 0", "0-0"),
        ("--cpus 3-1", "range"),
        ("--cpus 0-99999999999", "range"),
        ("--gpus 0,0", "twice"),
        ("--gpus all", "auto"),
        ("--shard 0/2", "K from 1"),
        ("--shard 3/2", "K from 1"),
        ("--env NAME", "NAME=VALUE"),
        ("--env =x", "name of an environment variable"),
        ("--private a/b", "name of an environment variable"),
        ("--preload a-b", "module"),
        ("--forbid-skip (", "regular expression"),
        ("--wipe ''", "empty"),
        ("--require gpus=>2", "gpus>=2"),
        ("--require memory>=8X", "not a size"),
        ("--require comand:sh", "command:NAME"),
        ("--require import:a@", "import:PKG"),
    ],
)
def test_mistakes_are_named_in_one_line(line, words):
    with pytest.raises(UsageError) as caught:
        split(line)
    assert words in str(caught.value)
    assert "\n" not in str(caught.value)


def merged(*lines):
    return merge(split(line)[0] for line in lines)


def test_named_things_add_up_and_the_later_wins_on_one_subject():
    settings = merged("--require gpus>=2 --require env:A --env A=1 --env B=1", "--require gpus>=1 --env B=2")
    assert settings.require == ("gpus>=1", "env:A")
    assert settings.env == {"A": "1", "B": "2"}


def test_named_things_can_be_taken_back():
    settings = merged("--require env:A --env A=1 --wipe x", "--require '' --env B=2 --no-env --env C=3 --no-wipe")
    assert (settings.require, settings.env, settings.wipe) == ((), {"C": "3"}, ())
