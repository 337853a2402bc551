"""A host's copy of the project, and how paths pass between it and the client's."""

import os
import re
from pathlib import Path

from msgspec.structs import replace

from proctor._cluster.messages import Setup
from proctor._cluster.project import unpack
from proctor._model.job import Job
from proctor._model.settings import Settings
from proctor._os.files import remove_tree

_WHOLE_PATH = r"(?<![\w./\\]){}(?![\w.-])"  # so that /app is found neither in /data/app nor in /application


class Copy:
    """Made in the working directory, which it then changes to the client's place within the project."""

    def __init__(self, archive: str, setup: Setup) -> None:
        self._archive, self._setup = archive, setup
        self._home = Path.cwd()
        self.root = self._home / "copy" / setup.name
        self.scratch = self._home / "scratch"
        self.renew()

    def renew(self) -> None:
        os.chdir(self._home)
        remove_tree(str(self.root))
        unpack(self._archive, self.root)
        cwd = self.root.joinpath(*self._setup.cwd)
        cwd.mkdir(parents=True, exist_ok=True)
        os.chdir(cwd)
        os.environ["PWD"] = str(cwd)

    def empty_scratch(self) -> None:
        remove_tree(str(self.scratch))
        self.scratch.mkdir(exist_ok=True)

    def inward(self, text: str) -> str:
        """With the client's paths turned into this copy's."""
        return re.sub(_WHOLE_PATH.format(re.escape(self._setup.origin)), lambda _: str(self.root), text)

    def outward(self, text: str) -> str:
        return text.replace(str(self.root), self._setup.origin)

    def settings(self, given: Settings) -> Settings:
        """Values of `--env` stay as they were typed."""
        env = given.env
        if self._setup.import_path and not given.python:
            folders = [str(self.root / folder) for folder in self._setup.import_path]
            others = env.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
            env = env | {"PYTHONPATH": os.pathsep.join(filter(None, [*folders, others]))}
        return replace(
            given,
            env=env,
            python=self._if_copied(given.python),
            shard_by=self._if_copied(given.shard_by),
            wipe=tuple(map(self.inward, given.wipe)),
            require=tuple(map(self.inward, given.require)),
            junitxml=given.junitxml and str(self.scratch / "junit.xml"),  # the client writes the real one
            json=None,
            cluster=None,
        )

    def job(self, given: Job) -> Job:
        return replace(
            given,
            args=list(map(self.inward, given.args)),
            settings=self.settings(given.settings),
            order=given.order and [list(map(self.inward, lane)) for lane in given.order],
            coverage={name: self._option(value) for name, value in given.coverage.items()},
            sys_path=(),  # it is that of another machine
            output="log",
        )

    def _option(self, value: object) -> object:
        if isinstance(value, list):
            return list(map(self._option, value))
        return self.inward(value) if isinstance(value, str) else value

    def _if_copied(self, path: str | None) -> str | None:
        """An ignored file, such as the Python in `.venv`, may still be at its own path on a shared file system."""
        return self.inward(path) if path and os.path.exists(self.inward(path)) else path
