"""Unix sockets in the file system."""

import os

from ..directories import remove_tree, short_temp_directory
from ..posix.connection import Connection as Connection
from ..posix.connection import accept_from, connect_to, listen_at
from ..posix.connection import file_handle as file_handle
from ..posix.connection import pair as pair
from ..posix.descriptors import wait as wait

connect = connect_to
directories: set[str] = set()  # of the open listeners, for a keeper to remove if this process is killed


class Listener:
    def __init__(self) -> None:
        self._directory = os.path.join(short_temp_directory(), f"proctor-{os.urandom(8).hex()}")
        os.mkdir(self._directory, 0o700)
        directories.add(self._directory)
        self.address = os.path.join(self._directory, "socket")
        self._socket = listen_at(self.address)

    def fileno(self) -> int:
        return self._socket.fileno()

    def accept(self) -> Connection | None:
        descriptor = accept_from(self._socket)
        return None if descriptor is None else Connection(descriptor, blocking=False)

    def close(self) -> None:
        self._socket.close()
        directories.discard(self._directory)
        remove_tree(self._directory)
