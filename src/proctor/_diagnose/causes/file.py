"""`file`: the test trips on a file that an earlier run left, in the project or in the home or temporary directory."""

import os
from collections.abc import Iterator

from proctor._diagnose.causes.base import Cause, Clues, Probe
from proctor._diagnose.setup import Condition

_MOST_PATHS = 8
_OUTSIDE = ("HOME", "TMPDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")
_WATCHED = Condition("file", "to see which files it looks for", subject="watch", experiment={"activity": "lookups"})


def _without(*paths: str) -> Condition:
    return Condition("file", f"without {', '.join(paths)}", hidden=paths)


class File(Cause):
    name = "file"
    left_over = True

    def to_pass(self, clues: Clues) -> Iterator[Probe]:
        notes = clues.experiments.run(clues.start.plus(_WATCHED), "look").notes
        written = {*notes.get("wrote", ()), *notes.get("moved", ())}
        paths = sorted(notes.get("found", ()), key=lambda path: (path not in written, -path.count(os.sep), path))
        paths = paths[:_MOST_PATHS]
        yield from clues.probes(map(_without, paths))
        if len(own := [path for path in paths if path in written]) > 1:
            yield from clues.probes([_without(*own)])
        used = sorted(notes.get("elsewhere", ()))
        # Outside the project, only what these very experiments have made is moved away.
        made = [path for path in clues.experiments.noted("made", only_alone=False) if path in used][:_MOST_PATHS]
        yield from clues.probes(map(_without, made))
        words = "with an empty home and temporary directory" + (f" (it uses {', '.join(used[:3])})" if used else "")
        yield from clues.probes([Condition("file", words, {"private": _OUTSIDE})])
