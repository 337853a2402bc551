"""Under `--fast` and `watch`: the installed libraries that a template imports because the last run did."""

from proctor._engine.resources import Resources
from proctor._model.job import Job
from proctor._protocol.messages import Preloadable
from proctor._store import preloadable
from proctor._store.preloadable import Libraries


class Preloading:
    def __init__(self, resources: Resources, job: Job) -> None:
        self.is_on = job.settings.fast or job.warm
        self._resources = resources
        self._is_partial = job.modules is not None
        self._found: dict[str, None] = {}
        self._prepared: set[str] = set()
        if self.is_on and resources.preloadable is None:
            resources.preloadable = preloadable.load() if job.settings.fast else Libraries()
        self._known = (self.is_on and resources.preloadable) or Libraries()
        self.modules = self._known.modules

    def add(self, listed: Preloadable) -> None:
        """Each process knows only of the modules that it has collected."""
        self._found |= dict.fromkeys(listed.modules)
        self._prepared.update(listed.prepared)
        # A later library may import the one that was prepared for.
        first = next((at for at, name in enumerate(self.modules) if name in self._prepared), None)
        self.modules = self.modules[:first]

    def remember(self, on_disk: bool) -> None:
        """Another list needs another template, so the order stays, and a partial run takes nothing away."""
        if not (self._found or self._prepared):
            return
        # Whether a worker finds a library prepared for may depend on which modules it happens to get.
        prepared = self._prepared.union(self._known.prepared if self._prepared or self._is_partial else ())
        kept = [name for name in self.modules if self._is_partial or name in self._found]
        modules = tuple(name for name in dict.fromkeys([*kept, *self._found]) if name not in prepared)
        libraries = self._resources.preloadable = Libraries(modules, tuple(sorted(prepared)))
        if on_disk and libraries != self._known:
            preloadable.save(libraries)
