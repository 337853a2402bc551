"""A stand-in for the engine and its processes, which drives the real scheduler through one seeded run.

Each process is a generator that behaves as an agent does. At every step the simulation lets one of them move, hands one
of its messages to the scheduler, or kills it, so messages cross and deaths fall anywhere.
"""

import random
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field

from proctor._model.overrides import OptionResolver
from proctor._model.settings import Settings
from proctor._protocol.messages import Collected, CollectedTest, Listed
from proctor._schedule import decisions
from proctor._schedule.decisions import Assignment
from proctor._schedule.devices import Devices
from proctor._schedule.restarts import Exit
from proctor._schedule.rules import Rules
from proctor._schedule.scheduler import Scheduler
from proctor._schedule.starts import FIRST_LEAD

BLOCKED = "blocked"
MOST_STEPS = 50_000
PLACES = {"two": 2}
MARKS = [{"lock": "one"}, {"lock": "two"}, {"lock": ["one", "two"]}, {"alone": True}, {"isolate": True}]
MARKS += [{"gpus": 1}, {"gpus": 2}, {"retries": 2}]


@dataclass(eq=False)
class Process:
    number: int
    slot: int
    assignment: Assignment
    inbox: deque = field(default_factory=deque)
    outbox: deque = field(default_factory=deque)
    during: str = "startup"
    module: str | None = None
    collection: list = field(default_factory=list)
    queue: deque = field(default_factory=deque)
    to_collect: deque = field(default_factory=deque)
    no_more: bool = False
    hinted: bool = False
    running: object = None
    tearing_down: bool = False
    ran: list = field(default_factory=list)
    is_blocked: bool = False
    has_ended: bool = False


class Simulation:
    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        isolate = chance.choice(["none", "none", "none", "module", "test"])
        self.gpus = [str(number) for number in range(chance.choice([0, 2, 3]))]
        self.settings = Settings(
            isolate=isolate, retries=chance.choice([0, 0, 1]), locks=PLACES, fast=chance.random() < 0.3
        )
        self.rules = Rules(
            self.settings,
            workers=chance.randrange(isolate != "none", 5),
            dist=chance.choice(["load", "load", "loadfile", "loadgroup"]),
            maxfail=chance.choice([0, 0, 0, 2]),
        )
        self.order = chance.choice(["free", "free", "kept", "strict"])
        self.needs_whole_suite = self.order != "free"
        self.suite = self._new_suite()
        self.modules = list(dict.fromkeys(test.module for test in self.suite))
        self.deaths_left = chance.choice([0, 1, 3, 8])
        self.had_deaths = bool(self.deaths_left)
        devices = Devices(lambda: self.gpus, managed=chance.random() < 0.5, serial=self.rules.serial)
        self.scheduler = Scheduler(self.rules, OptionResolver(()), devices)
        self.live = {}
        self.programs = {}
        self.all_processes = []
        self.selected = []
        self.outcomes = defaultdict(list)  # by id, of each attempt
        self.skipped = set()
        self.lost_modules = set()
        self.gave_up = False
        self.faults = []

    def _new_suite(self):
        chance, suite = self.chance, []
        marked = chance.choice([0, 0.15, 0.5])
        for module in range(chance.randint(1, 4)):
            for number in range(chance.choice([1, 3, 12])):
                marks = (((), chance.choice(MARKS)),) if chance.random() < marked else ()
                group = chance.choice("ab") if chance.random() < marked / 2 else ""
                suite.append(CollectedTest(f"m{module}::t{number}", f"m{module}", len(suite), marks, group=group))
        return suite

    # The engine's part.

    def run(self):
        """Returns whether the run came to its end."""
        if self.rules.serial:
            self._start(FIRST_LEAD, 0, Assignment("suite", reports=True))
        self._obey(self.scheduler.start())
        for _ in range(MOST_STEPS):
            moves = [(self._deliver, each) for each in self.live.values() if each.outbox]
            moves += [(self._step, each) for each in self.live.values() if self._can_move(each)]
            if not moves:
                return self.scheduler.is_done and not self.live
            move, process = self.chance.choice(moves)
            if self.deaths_left and not process.has_ended and self.chance.random() < 0.04:
                move = self._kill
            move(process)
        return False

    def _can_move(self, process):
        return not process.has_ended and (process.inbox or not process.is_blocked)

    def _start(self, number, slot, assignment):
        if any(each.slot == slot for each in self.live.values()):
            self.faults.append(f"two processes in slot {slot}")
        process = self.live[number] = Process(number, slot, assignment)
        self.all_processes.append(process)
        self.programs[process] = self._lead(process) if self.rules.serial else self._worker(process)

    def _step(self, process):
        try:
            process.is_blocked = next(self.programs[process]) == BLOCKED
        except StopIteration:
            process.has_ended = True
            process.outbox.append(("exit", Exit("clean", "shutdown")))

    def _kill(self, process):
        self.deaths_left -= 1
        process.has_ended = True
        if process.running:
            process.outbox.append(("ended", process.running, "crashed"))
        how, during = (
            self.chance.choice(["crashed", "killed", "timeout"]),
            "test" if process.running else process.during,
        )
        process.outbox.append(("exit", Exit(how, during, process.module)))
        process.running = None

    def _deliver(self, process):
        scheduler, number = self.scheduler, process.number
        match process.outbox.popleft():
            case ("listed", listed):
                self._obey(scheduler.on_listed(number, listed))
            case ("collected", collected):
                self._obey(scheduler.on_collected(number, collected))
            case ("wants", running):
                self._obey(scheduler.on_wants_tests(number, running))
            case ("returned", tests):
                self._obey(scheduler.on_returned(number, tests, answered=True))
            case ("claimed", tests):
                self._obey(scheduler.on_returned(number, tests, answered=False))
            case ("queue empty",):
                process.inbox.append(scheduler.on_queue_empty(number))
            case ("ended", test, verdict):
                outcome = "good" if verdict == "passed" else "retry" if scheduler.may_retry(test) else "bad"
                self.outcomes[test.id].append(outcome)
                self._obey(scheduler.on_test_finished(number, test, self.chance.choice([0.0001, 0.0001, 0.3]), outcome))
            case ("exit", exit):
                del self.live[number]
                blame, made = scheduler.on_exit(number, exit)
                self._note_blame(blame)
                self._obey(made)

    def _note_blame(self, blame):
        match blame:
            case decisions.BlameTest(test):
                self.outcomes[test.id].append("bad")
            case decisions.FatalImport(module, given_up=True):
                self.lost_modules.add(module)
            case decisions.FailedStart(given_up=True):
                self.gave_up = True

    def _obey(self, made):
        for decision in made:
            match decision:
                case decisions.StartWorker():
                    self._start(decision.worker, decision.slot, decision.assignment)
                case decisions.AddTests():
                    self.selected += decision.tests
                case decisions.SkipTest():
                    self.skipped.add(decision.test.id)
                case decisions.RecallTests(last=False):
                    self.live[decision.worker].inbox.append(decision)
                    self._claim_queue(self.live[decision.worker])
                case _:
                    self.live[decision.worker].inbox.append(decision)

    def _claim_queue(self, process):
        """As `Worker._claim_queue`: a test that has not reached its teardown will read the recall before it picks."""
        if process.running and not process.tearing_down and not process.outbox:
            given = [test for each in process.inbox if isinstance(each, decisions.GiveTests) for test in each.tests]
            queued = [test.number for test in (*process.queue, *given)]
            process.outbox.append(("claimed", queued))

    # The agents' part.

    def _collect(self, process, modules):
        found = []
        process.during = "collect"
        for process.module in modules:
            yield
            found += [test for test in self.suite if test.module == process.module]
        process.during, process.module = "between tests", None
        process.collection += found
        process.outbox.append(("collected", Collected([], self.order, found)))

    def _wanted_modules(self, process):
        only, skip = process.assignment.modules, {*process.assignment.skip, *self.lost_modules}
        return [module for module in self.modules if module not in skip and (only is None or module in only)]

    def _receive(self, process):
        while not process.inbox:
            yield BLOCKED
        return process.inbox.popleft()

    def _lead(self, process):
        yield
        yield from self._collect(process, self._wanted_modules(process))
        yield from self._receive(process)
        given = yield from self._receive(process)
        self._accept(process, given)
        while process.queue:
            yield
            self._begin(process, process.queue.popleft())
            yield
            self._end(process)
        process.outbox.append(("queue empty",))
        yield from self._receive(process)
        process.during = "shutdown"
        yield

    def _worker(self, process):
        assignment = process.assignment
        yield
        if assignment.purpose == "list" or (assignment.on_demand and not self.needs_whole_suite):
            process.outbox.append(("listed", Listed(self._wanted_modules(process), self.needs_whole_suite)))
            process.during = "between tests"
        else:
            yield from self._collect(process, self._wanted_modules(process))
        chosen = None
        while assignment.purpose != "list":
            if chosen is None:
                yield from self._fill(process, until_hint=False)
            if process.to_collect:
                yield from self._collect(process, [process.to_collect.popleft()])
                continue
            if chosen is None and not process.queue:
                break
            self._begin(process, chosen or process.queue.popleft())
            yield
            process.tearing_down, process.hinted = True, False
            yield from self._fill(process, until_hint=True)
            chosen = process.queue.popleft() if process.queue else None
            yield
            self._end(process)
            yield
        process.during = "shutdown"
        yield

    def _fill(self, process, until_hint):
        while True:
            while process.inbox:
                self._take_command(process, process.inbox.popleft())
            if process.queue or process.to_collect or process.no_more or (until_hint and process.hinted):
                return
            process.outbox.append(("wants", process.running.number if process.running else None))
            self._take_command(process, (yield from self._receive(process)))

    def _take_command(self, process, command):
        match command:
            case decisions.GiveTests():
                self._accept(process, command)
            case decisions.GiveHint():
                process.hinted = True
            case decisions.CollectModule():
                process.to_collect.append(command.module)
            case decisions.RecallTests():
                process.outbox.append(("returned", [test.number for test in process.queue]))
                process.queue.clear()
                if command.last:
                    process.no_more = True
                    process.to_collect.clear()

    def _accept(self, process, given):
        if [process.collection[at].id for at in given.positions] != [test.id for test in given.tests]:
            self.faults.append("a position names another test")
        process.queue += given.tests
        process.no_more = process.no_more or given.last

    def _begin(self, process, test):
        process.running, process.tearing_down = test, False
        process.ran.append(test)
        self._check_overlaps([each for each in self.live.values() if each.running])

    def _end(self, process):
        process.outbox.append(("ended", process.running, "failed" if self.chance.random() < 0.05 else "passed"))
        process.running = None

    def _check_overlaps(self, busy):
        tests = [each.running for each in busy]
        for lock, count in Counter(lock for test in tests for lock in test.locks).items():
            if count > PLACES.get(lock, 1):
                self.faults.append(f"{count} tests hold the lock {lock}")
        if len(tests) > 1 and any(test.options.alone for test in tests):
            self.faults.append("a test did not run alone")
        for process in (each for each in busy if each.running.gpus):
            own = set(process.assignment.devices)
            if len(own) != process.running.gpus:
                self.faults.append("a test has the wrong number of GPUs")
            if any(own & set(each.assignment.devices or self.gpus) for each in busy if each is not process):
                self.faults.append("a test shares its GPUs")
