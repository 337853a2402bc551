"""From paths to the files that may hold results: folders are walked, archives opened, and sizes checked first."""

import contextlib
import functools
import os
import re
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO

from proctor._history.results import Refused
from proctor._model.text import clean
from proctor._store import runs as store

LARGEST = 1_000_000_000  # bytes: of a file, and of all that an archive holds
MOST_MEMBERS = 100_000
DEEPEST_ARCHIVE = 3

UNREADABLE = (Refused, OSError, EOFError, zipfile.BadZipFile, zlib.error, NotImplementedError, UnicodeDecodeError)

_ZIP_MARKS = (b"PK\x03\x04", b"PK\x05\x06")
_OTHER_ARCHIVES = (".whl", ".jar", ".egg", ".docx", ".xlsx", ".npz", ".pt")  # zip archives that hold no results
_IGNORED_FOLDERS = ("__MACOSX", "__pycache__", "node_modules")


@dataclass
class Document:
    name: str
    open: Callable[[], contextlib.AbstractContextManager[IO[bytes]]]
    named: bool  # by the user, and not found in a folder or an archive


def _unreadable(name: str, error: Exception) -> Document:
    """Stands for a file that could not even be opened, so that callers handle every failure in one place."""

    def fail() -> IO[bytes]:
        raise Refused(reason_of(error))

    return Document(name, fail, named=True)


def reason_of(error: Exception) -> str:
    if isinstance(error, Refused):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return f"a torn or damaged archive ({error})"


def copy_within_limit(chunks: Iterator[bytes], file: IO[bytes]) -> None:
    for chunk in chunks:
        file.write(chunk)
        _check_size(file.tell())
    file.flush()


@contextlib.contextmanager
def _copied_to_disk(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as file:
        copy_within_limit(iter(lambda: stream.read(1 << 20), b""), file)
        yield file


def _check_size(size: int, what: str = "it is") -> None:
    if size > LARGEST:
        raise Refused(f"{what} larger than the limit of {LARGEST // 10**6:,} MB")


def documents(path: str) -> Iterator[Document]:
    """A document can be opened only until the next one is taken."""
    return _in_folder(path) if os.path.isdir(path) else _in_file(path, named=True)


def _in_folder(top: str) -> Iterator[Document]:
    errors: list[OSError] = []
    for folder, folders, files in os.walk(top, onerror=errors.append):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _IGNORED_FOLDERS)
        if store.JOURNAL_FILE in files and store.SUMMARY_FILE in files:  # a run's directory: its logs say the same
            folders[:], files = [], [store.SUMMARY_FILE]
        for name in sorted(files):
            if not name.startswith(".") and os.path.isfile(path := os.path.join(folder, name)):
                yield from _in_file(path, named=False)
    yield from (_unreadable(clean(str(error.filename)), error) for error in errors)


def _in_file(path: str, named: bool) -> Iterator[Document]:
    name = "standard input" if path == "-" else clean(path)
    with contextlib.ExitStack() as stack:
        try:
            file: IO[bytes] = stack.enter_context(open(0 if path == "-" else path, "rb", closefd=path != "-"))
            status = os.fstat(file.fileno())
            if stat.S_ISCHR(status.st_mode) or stat.S_ISBLK(status.st_mode):
                raise Refused("a device, not a file")
            _check_size(status.st_size)
            if not stat.S_ISREG(status.st_mode):
                file = stack.enter_context(_copied_to_disk(file))
        except UNREADABLE as error:
            yield _unreadable(name, error)
            return
        yield from in_stream(name, file, named)


def in_stream(name: str, file: IO[bytes], named: bool) -> Iterator[Document]:
    def reopen() -> IO[bytes]:
        os.lseek(file.fileno(), 0, os.SEEK_SET)
        return open(file.fileno(), "rb", closefd=False)

    return _Archives().expand(Document(name, reopen, named), depth=0)


class _Archives:
    """Opens an archive and those within it, which count together against the limits."""

    def __init__(self) -> None:
        self._size = 0
        self._members = 0

    def expand(self, document: Document, depth: int) -> Iterator[Document]:
        with contextlib.ExitStack() as stack:
            try:
                with document.open() as file:
                    zipped = file.read(4) in _ZIP_MARKS and not document.name.endswith(_OTHER_ARCHIVES)
                archive = self._open(document, depth, stack) if zipped else None
            except UNREADABLE as error:
                yield _unreadable(document.name, error)
                return
            if archive is None:
                yield document
                return
            for member in _members(archive):
                name = f"{document.name}:{clean(member.filename)}"
                yield from self.expand(Document(name, functools.partial(_unpack, archive, member), False), depth + 1)

    def _open(self, document: Document, depth: int, stack: contextlib.ExitStack) -> zipfile.ZipFile:
        if depth >= DEEPEST_ARCHIVE:
            raise Refused(f"archives are nested more than {DEEPEST_ARCHIVE} deep")
        file = stack.enter_context(document.open())
        if depth:  # seeking within a compressed member unpacks it again each time
            file = stack.enter_context(_copied_to_disk(file))
        archive = stack.enter_context(zipfile.ZipFile(file))
        # zipfile never gives more of a member than its stated size.
        self._size += sum(member.file_size for member in archive.infolist())
        self._members += len(archive.infolist())
        _check_size(self._size, "unpacked, it is")
        if self._members > MOST_MEMBERS:
            raise Refused(f"it holds more than the limit of {MOST_MEMBERS:,} files")
        return archive


def _unpack(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    if member.flag_bits & 1:
        raise Refused("it is encrypted")
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # the others unpack without a bound
        raise Refused("it is packed by another method than deflate")
    try:
        return archive.open(member)
    except ValueError as error:  # an offset that lies before the file's start
        raise zipfile.BadZipFile(error) from None


def _members(archive: zipfile.ZipFile) -> Iterator[zipfile.ZipInfo]:
    names = archive.namelist()
    # GitHub's archive of logs has each job whole, as 0_JOB.txt, and again step by step in the folder JOB.
    jobs = {found[1] for name in names if (found := re.fullmatch(r"\d+_([^/]+)\.txt", name))}
    for member in archive.infolist():
        *folders, name = member.filename.split("/")
        repeated = bool(folders) and folders[0] in jobs and name.endswith(".txt")
        if name and not name.startswith(".") and not repeated and not any(each in _IGNORED_FOLDERS for each in folders):
            yield member
