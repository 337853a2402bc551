"""Which test modules import a file, directly or through others, going by the text of the project's files.

A pattern finds the imports. That is many times quicker than parsing, and works on a file with a syntax error.
It may find imports that are none, which only makes a run longer.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

_IMPORT = re.compile(
    r"(?:^|[;:])[ \t]*(?:from[ \t]+(\.*)[ \t]*([\w.]*)[ \t]+)?import\b[ \t]*(\([^)]{0,20000}\)|[^\n;#]*)", re.MULTILINE
)
_BY_NAME = re.compile(r"""(?:import_module|importorskip|__import__)\(\s*["']([\w.]+)["']""")
_PLUGINS = re.compile(r"^pytest_plugins\b[^=\n]*=\s*([\[(][^\])]{0,20000}|.*)", re.MULTILINE)


class ImportGraph:
    def __init__(self, root: Path, files: Iterable[Path]) -> None:
        """`files` are the project's Python files. The graph must be made anew when one is added or removed."""
        self._root = root
        self._files = set(files)
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        self._imports: dict[Path, set[Path]] = {}
        self._conftests_of: dict[Path, set[Path]] = {}  # by folder
        for file in self._files:
            for name in self._names_of(file):
                self._by_name[name].append(file)

    def is_own(self, module: str) -> bool:
        return module.partition(".")[0] in self._by_name

    def forget(self, file: Path) -> None:
        self._imports.pop(file, None)

    def needed(self, test_modules: Collection[Path]) -> set[Path]:
        """These, and all the files that they need."""
        return {*test_modules, *self._imported_by(test_modules)}

    def importers(self, changed: Iterable[Path], test_modules: Collection[Path]) -> dict[Path, set[Path]]:
        """For each changed file, the test modules that need it."""
        imported_by = self._imported_by(test_modules)
        return {file: _reachable(file, imported_by).intersection(test_modules) for file in changed}

    def _imported_by(self, test_modules: Collection[Path]) -> dict[Path, set[Path]]:
        imported_by = defaultdict(set)
        seen, left = set(test_modules), list(test_modules)
        while left:
            file = left.pop()
            for needed in self._needs(file) | (self._conftests(file) if file in test_modules else set()):
                imported_by[needed].add(file)
                if needed not in seen:
                    seen.add(needed)
                    left.append(needed)
        return imported_by

    def _names_of(self, file: Path) -> Iterator[str]:
        """Any folder above the file's outermost package may be on `sys.path`."""
        parts = file.relative_to(self._root.parent).with_suffix("").parts
        outermost, folder = len(parts) - 1, file.parent
        while outermost and folder / "__init__.py" in self._files:
            outermost, folder = outermost - 1, folder.parent
        for start in range(outermost + 1):
            yield ".".join(parts[start:]).removesuffix(".__init__")

    def _conftests(self, file: Path) -> set[Path]:
        if file.parent not in self._conftests_of:
            self._conftests_of[file.parent] = {folder / "conftest.py" for folder in file.parents} & self._files
        return self._conftests_of[file.parent]

    def _needs(self, file: Path) -> set[Path]:
        if file not in self._imports:
            packages = {folder / "__init__.py" for folder in file.parents} & self._files
            self._imports[file] = packages.union(self._read_imports(file))
        return self._imports[file]

    def _read_imports(self, file: Path) -> Iterator[Path]:
        try:
            source = file.read_text(encoding="utf-8-sig", errors="replace").replace("\\\n", " ")
        except OSError:
            return
        names = _BY_NAME.findall(source) + re.findall(r"[\w.]+", " ".join(_PLUGINS.findall(source)))
        for dots, base, members in _IMPORT.findall(source):
            found = re.findall(r"(?:^|[,(])\s*([\w.]+)", re.sub("#.*", "", members))
            found = [base, *(f"{base}.{member}".lstrip(".") for member in found)]
            if not dots:
                names += found
            elif len(dots) <= len(file.parents):
                for path in (file.parents[len(dots) - 1].joinpath(*name.split(".")) for name in found):
                    yield from {Path(f"{path}.py"), path / "__init__.py"} & self._files
        for name in names:
            yield from self._by_name.get(name, ())


def _reachable(start: Path, edges: dict[Path, set[Path]]) -> set[Path]:
    found, left = {start}, [start]
    while left:
        new = edges.get(left.pop(), set()) - found
        found |= new
        left += new
    return found
