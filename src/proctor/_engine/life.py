"""A session's life from outside: its start, directly or by a fork, and the judgement of how it ended."""

from __future__ import annotations

import asyncio
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from proctor._engine import post_mortem
from proctor._engine.command import RETRY_CAUSES
from proctor._engine.session import Session
from proctor._engine.templates import Template
from proctor._engine.trial import Trial
from proctor._model.summary import BAD, Incident

if TYPE_CHECKING:
    from proctor._process.launch import Launch

_SHELL_SIGNALS = range(129, 160)  # how a wrapper script passes on its child's death by a signal


@dataclass
class Ending:
    """clean: it said that it finished, and did. stopped: proctor ended it, through no fault of its own."""

    how: Literal["clean", "stopped", "mishap", "unforked"]
    incident: Incident | None = None  # of a mishap; already recorded unless it came before any test


async def live(session: Session, launch: Launch, owner: object, forked: bool) -> Ending:
    """Start the session's process, and return when it and its whole tree are gone."""
    stage, template = session.stage, None
    if launch["log"] not in ("", stage.log):
        session.log, session.log_start = launch["log"], os.path.getsize(launch["log"])
    if forked:
        template = stage.engine.templates.take(launch, list(stage.settings.preload), session.suite.search_path)
        session.slot = template.slot
        template.fork(launch, session.child, session.connected)
    else:
        session.slot = stage.engine.start(launch, session.child, agent=True)
        session.slot.answer_next_agent(session.connected)
    await session.watch()
    try:
        ending = await _judge(session, template)
    finally:
        session.close_files()
    if await session.clear_tree():
        await _vacate(session, template)
    if ending.how == "mishap":
        stage.run.private.renew(owner)
        await session.suite.devices.wait_until_free(session)
    return ending


async def _vacate(session: Session, template: Template | None) -> None:
    engine = session.stage.engine
    for _ in range(100):  # the slot is free only when its parent has said that the process is gone
        if session.child.ended:
            break
        await asyncio.sleep(0.005)
    if template:
        await engine.templates.give_back(template)
    elif session.child.ended:
        engine.release(session.slot)
    else:
        await engine.retire(session.slot)


async def _judge(session: Session, template: Template | None) -> Ending:
    suite, status = session.suite, session.child.status
    if template and template.refusal:
        suite.stop_forking(template.refusal)
        return Ending("unforked")
    if refusal := (template and template.usage_error) or (
        session.child.errno and f"the interpreter {session.child.trouble}"
    ):
        suite.usage_error = suite.usage_error or str(refusal)
        return Ending("stopped")
    if status in _SHELL_SIGNALS and session.pid not in (None, session.child.pid) and status != session.said_status:
        status = 128 - status  # type: ignore[operator]
    if session.intervention not in (None, "timeout"):
        _close_trials(session)
        return Ending("stopped")
    if session.intervention is None and _left_properly(session, status):
        _close_trials(session)
        await session.report_leftovers()
        return Ending("clean")
    if session.intervention is None:
        session.examine_remains(status)
        session.scene.last_stack = session.last_stack()
    return Ending("mishap", _record_mishap(session, status))


def _left_properly(session: Session, status: int | None) -> bool:
    """A status forced to 0 on the way out hides nothing, for the one that was said counts."""
    said = session.said_status
    return said is not None and (status == said & 0xFF or (session.said_finished and status == 0))


def _close_trials(session: Session) -> None:
    while session.open_trials:
        trial = session.open_trials.popitem()[1]
        if trial.last_reported != "teardown":
            session.cut_short(trial)
        session.conclude(trial, whole=False)


def _record_mishap(session: Session, status: int | None) -> Incident:
    suite, trial, fixture = session.suite, session.trial, session.fixture
    incident = session.incident(status, fatal=True)
    if session.said_finished and status is not None and status > 0 and incident.kind == "crash":
        incident.detail = f"exited with status {status} after it had finished with {session.said_status}"
    if session.phase in ("startup", "collect"):
        incident.module = session.subject or ""
        return incident
    if suite.facts.get("coverage") and session.phase != "shutdown":
        session.stage.note("the coverage that a process had measured was lost with it, so the totals are too low")
    if trial:
        incident.module = suite.cases[trial.index].module
        session.open_trials = {local: each for local, each in session.open_trials.items() if each is not trial}
    if fixture and fixture[1] == "teardown":
        incident.subject, incident.phase = fixture[0], "teardown"
    elif trial and trial.last_reported != "teardown":
        incident.fatal = False  # the test's verdict carries it, and a retry may mend that
        if fixture:
            incident.detail += f", in the fixture {fixture[0]}"
            suite.fixture_was_fatal(fixture[0], trial.index, incident.detail)
    elif trial:
        incident.subject, incident.phase = None, "run"
    session.stage.happened(incident)
    suite.announce(session, incident)
    if trial and not incident.fatal:
        _blame(session, trial, incident)
    elif trial and session.phase != "setup":  # else it had not begun, and goes on to another process
        unreported = trial.last_reported != "teardown"
        session.conclude(trial, whole=True, fate=("teardown", None, "", False, 0.0) if unreported else None)
    _close_trials(session)
    return incident


def _blame(session: Session, trial: Trial, incident: Incident) -> None:
    """The first bad phase decides, so a failure that was already reported stands."""
    stage, attempt = session.stage, trial.attempt
    verdict: Literal["timeout", "crashed"] = "timeout" if incident.kind == "timeout" else "crashed"
    seconds = max(0.0, incident.at - attempt.start - attempt.duration)
    seconds = min(seconds, session.now - session.began) if verdict == "timeout" else seconds
    attempt.duration += seconds
    attempt.signal = incident.signal
    trial.output = session.scene.output
    if attempt.verdict not in BAD:
        attempt.verdict, attempt.phase = verdict, incident.phase
        attempt.message, attempt.detail = incident.detail, incident.report
        attempt.status = session.child.status if verdict == "crashed" and not incident.signal else None
        stacks = [session.scene.last_stack, *(each.stack for each in incident.processes if each.pid == session.pid)]
        attempt.file, attempt.line = post_mortem.innermost_place("\n".join(stacks), stage.step.root)
        retries_left = session.suite.cases[trial.index].retries_left
        trial.retry = retries_left > 0 and RETRY_CAUSES[verdict] in stage.settings.retry_on
        if trial.retry:
            del trial.sent[1:]  # a call that had passed must not be counted
    text = f"{incident.detail}; see proctor's report"
    session.conclude(trial, whole=True, fate=(incident.phase, verdict, text, trial.retry, seconds))
