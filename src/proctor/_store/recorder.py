"""The one way into a run's record: each event is masked, folded into the summary and appended to the journal."""

import contextlib
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import msgspec

from proctor._model import events
from proctor._model.summary import Attempt, Summary
from proctor._model.summary_builder import SummaryBuilder
from proctor._store.files import write_whole
from proctor._store.journal import Journal
from proctor._store.masking import EventMasker, Masker
from proctor._store.runs import SUMMARY_FILE

_REMASK_SHARE = 0.02  # of the run's time, at most, for a suite in which every test sets a new secret


class Recorder:
    """A caller never changes an event, or anything in it, once it is recorded.

    `results` is replaced when a secret turns up in what was recorded earlier, so read it anew each time.
    """

    def __init__(self, start: events.RunStarted, keep: bool, environment: Mapping[str, str]) -> None:
        self._masker = Masker(environment)
        self._mask_event = EventMasker(self._masker)
        self._start, self._keep = start, keep
        self._events: list[events.Event] = []  # as they were given
        self._with_text: list[tuple[events.Event, events.Event]] = []  # some of them, each with its masked copy
        self._secrets_applied = self._masker.known
        self._next_remask = 0.0
        self._tests_began = False  # in the current step
        self.listener: Callable[[list[events.Event]], None] | None = None  # gets the masked events at each flush
        self._unheard: list[events.Event] = []
        self.results = SummaryBuilder(self._mask_event(start))
        self._journal = Journal(self.results.start, keep)

    @property
    def directory(self) -> Path | None:
        return self._journal.directory

    @property
    def error(self) -> str:
        """Why the run is not recorded where it should be, if that is so. It becomes a note when the run ends."""
        return self._journal.error

    def record(self, event: events.Event) -> None:
        """`Began` and `Attempted` reach the disk at the next `flush`, and any other event at once."""
        per_test = type(event) is events.Began or type(event) is events.Attempted
        if per_test:
            self._tests_began = True
        elif type(event) is events.StepStarted or type(event) is events.StepEnded:
            self._tests_began = False
            self.add_secrets(event.step.settings.env, event.step.args)
        elif type(event) is events.RunEnded and self.error:
            self.record(events.Noted(self.error))
        masked = self._append(event)
        if self.listener:
            self._unheard.append(masked)
        if not per_test:
            self.flush()

    def flush(self) -> None:
        if self._masker.known > self._secrets_applied and time.monotonic() >= self._next_remask:
            self._remask()
        self._journal.flush()
        if self.listener and self._unheard:
            unheard, self._unheard = self._unheard, []
            self.listener(unheard)

    def add_secrets(self, variables: Mapping[str, str], args: Sequence[str] = ()) -> None:
        """Mask the secrets among these too, also in what has been recorded already."""
        self._masker.add(variables, args, by_a_test=self._tests_began)

    def mask(self, text: str) -> str:
        """For what proctor prints itself."""
        return self._masker(text)

    def real_id(self, recorded_id: str) -> str:
        """The id by which the runner knows a test, for running it again."""
        return self._mask_event.real_ids.get(recorded_id, recorded_id)

    def finish(self) -> Summary:
        """Write the summary beside the journal, and close. `RunEnded` should have been recorded."""
        if self._masker.known > self._secrets_applied:
            self._remask()
        summary = self.results.summary()
        if self._keep and self.directory:
            with contextlib.suppress(OSError):  # the journal says the same
                write_whole(self.directory / SUMMARY_FILE, msgspec.json.encode(summary))
        self._journal.close()
        return summary

    def discard(self) -> None:
        """Close, and remove the run's directory unless the run is to be kept. It may follow `finish`."""
        self._journal.discard()

    def _append(self, event: events.Event) -> events.Event:
        self._events.append(event)
        if type(event) is not events.Began and (type(event) is not events.Attempted or _has_text(event.attempt)):
            given, event = event, self._mask_event(event)
            self._with_text.append((given, event))
        self.results.apply(event)
        self._journal.append(event)
        return event

    def _remask(self) -> None:
        """Record everything anew, if one of the new secrets is in it."""
        began = time.monotonic()
        self._secrets_applied = self._masker.known
        mask_event = EventMasker(self._masker)
        if any(mask_event(given) != masked for given, masked in [(self._start, self.results.start), *self._with_text]):
            recorded, self._events, self._with_text = self._events, [], []
            self._mask_event = EventMasker(self._masker)
            self.results = SummaryBuilder(self._mask_event(self._start))
            with self._journal.rewriting(self.results.start):
                for event in recorded:
                    self._append(event)
        self._next_remask = began + (time.monotonic() - began) / _REMASK_SHARE


def _has_text(attempt: Attempt) -> bool:
    """Most attempts are plain passes, in which there is nothing to mask."""
    return bool(
        attempt.message
        or attempt.detail
        or attempt.file
        or attempt.output
        or attempt.properties
        or attempt.xml_attributes
        or attempt.activities
    )
