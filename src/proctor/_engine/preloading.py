"""Under `--fast` and `watch`: the installed libraries that a template imports because the last run did."""

from proctor._engine.resources import Resources
from proctor._model.job import Job
from proctor._protocol.messages import Preloadable
from proctor._store import preloadable


class Preloading:
    def __init__(self, resources: Resources, job: Job) -> None:
        self.is_on = job.settings.fast or job.warm
        self._resources = resources
        self._is_partial = job.modules is not None
        self._found: dict[str, None] | None = None
        self._unsafe: set[str] = set()
        if self.is_on and resources.preloadable is None:
            resources.preloadable = preloadable.load() if job.settings.fast else ()
        self.modules = (resources.preloadable or ()) if self.is_on else ()

    def add(self, listed: Preloadable) -> None:
        """Each process knows only of the modules that it has collected."""
        self._found = (self._found or {}) | dict.fromkeys(listed.modules)
        self._unsafe.update(listed.unsafe)

    def remember(self, on_disk: bool) -> None:
        """Another list needs another template, so the order stays, and a partial run takes nothing away."""
        if self._found is None:
            return
        kept = [name for name in self.modules if self._is_partial or name in self._found]
        modules = tuple(name for name in dict.fromkeys([*kept, *self._found]) if name not in self._unsafe)
        self._resources.preloadable = modules
        if on_disk and modules != self.modules:
            preloadable.save(modules)
