"""The options of the running commands, once read, checked and merged."""

import datetime
from typing import Literal

import msgspec

LeakMode = Literal["report", "kill", "fail", "keep"]
RetryCause = Literal["crash", "timeout", "failure"]
Dist = Literal["load", "loadfile", "loadscope", "loadgroup"]
Isolation = Literal["none", "module", "test"]

DEFAULT_TIMEOUT = 600.0
RETRY_CAUSES: dict[str, RetryCause] = {"crashed": "crash", "timeout": "timeout", "failed": "failure"}  # by verdict


class TestOptions(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, rename="kebab"):
    """What the `proctor` mark or an override sets for one test. None leaves it to the run's settings."""

    __test__ = False

    timeout: float | None = None
    retries: int | None = None
    isolate: bool | None = None
    lock: tuple[str, ...] = ()
    alone: bool | None = None
    gpus: int | None = None
    leaks: LeakMode | None = None
    max_memory: int | None = None  # bytes
    quarantine: str = ""  # the reason
    until: datetime.date | None = None  # the quarantine's last day


class Override(TestOptions, frozen=True, kw_only=True):
    """`[[override]]`: options for the tests whose id matches."""

    match: str


class Settings(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, rename="kebab"):
    """Durations are seconds, and 0 is no limit. None means not given: pytest's own configuration may then decide."""

    timeout: float | None = None
    startup_timeout: float = 600.0
    shutdown_timeout: float | None = None  # None: 10m for closing hooks and reports, then 1m for the exit
    deadline: float = 0.0
    grace: float = 2.0
    max_memory: int = 0  # bytes
    leaks: LeakMode = "report"
    allow_leak: tuple[str, ...] = ()

    retries: int = 0
    retry_on: tuple[RetryCause, ...] = ("crash",)
    retry_delay: float = 0.0
    fail_flaky: bool = False

    workers: int | Literal["auto", "logical"] | None = msgspec.field(default=None, name="n")  # 0 is serial
    dist: Dist | None = None
    isolate: Isolation = "none"
    preload: tuple[str, ...] = ()
    no_fork: bool = False
    private: tuple[str, ...] = ()
    gpus: Literal["auto"] | tuple[str, ...] | None = None

    fast: bool = False
    cluster: str | None = None
    locks: dict[str, int] = {}  # how many tests may hold each at once; one unless it is listed
    overrides: tuple[Override, ...] = msgspec.field(default=(), name="override")

    require: tuple[str, ...] = ()
    min_ran: int = 1
    min_ran_per_module: int = 0
    max_skipped: int | None = None
    forbid_skip: tuple[str, ...] = ()

    cpus: int | tuple[int, ...] | None = None  # a count, or the CPUs' numbers
    load: int = 0
    wipe: tuple[str, ...] = ()
    env: dict[str, str] = {}
    unset_env: tuple[str, ...] = ()
    ulimit: tuple[str, ...] = ()  # "nofile=256", "stack=max"
    pin_seed: int | None = None
    pin_date: str | None = None  # in ISO format
    switch_interval: int | None = None  # microseconds
    listing_order: Literal["sorted", "reversed"] | None = None
    repeat: int | None = None
    until_fail: bool = False
    recheck: bool = False
    like: str | None = None
    timings: bool = False

    shard: tuple[int, int] | None = None  # K of N, K from 1
    shard_by: str | None = None
    python: str | None = None
    json: str | None = None
    junitxml: str | None = None
    profile: str | None = None
