"""Unix sockets at abstract addresses, which need no room on a disk and no removal."""

import _socket
import os
import sys

from ..posix.connection import Connection as Connection
from ..posix.connection import accept_from, connect_to, listen_at
from ..posix.connection import file_handle as file_handle
from ..posix.connection import pair as pair
from ..posix.descriptors import wait as wait

directories: set[str] = set()  # that listeners have made


class Listener:
    def __init__(self) -> None:
        self.address = f"proctor-{os.urandom(12).hex()}"
        self._socket = listen_at("\0" + self.address)

    def fileno(self) -> int:
        return self._socket.fileno()

    def accept(self) -> Connection | None:
        """Never blocks. Anyone can reach an abstract address, so other users, but for root, are turned away."""
        while (descriptor := accept_from(self._socket)) is not None:
            caller = _socket.socket(fileno=descriptor)
            credentials = caller.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)  # pid, user, group
            if int.from_bytes(credentials[4:8], sys.byteorder) in (os.geteuid(), 0):
                return Connection(caller.detach(), blocking=False)
            caller.close()
        return None

    def close(self) -> None:
        self._socket.close()


def connect(address: str) -> Connection:
    return connect_to("\0" + address)
