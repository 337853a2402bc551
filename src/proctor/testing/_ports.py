"""Free loopback ports that no other worker is given."""

import os
import socket

# Not from the kernel's ephemeral range, where any connect() or bind() to port 0 could take it before the server does.
_FIRST, _LAST = 15000, 29999
_TRIES = 1000


class Port:
    """A port, claimed until `release`.

    The claim is a socket in Linux's abstract namespace: every process on this network stack sees it, and it vanishes
    with its owner.
    """

    def __init__(self) -> None:
        ephemeral = _ephemeral_range()
        for tried in range(_TRIES):
            self.number = _FIRST + int.from_bytes(os.urandom(4), "big") % (_LAST - _FIRST + 1)  # tests seed `random`
            if (self.number not in ephemeral or tried > _TRIES // 2) and self._claim():
                return
        raise OSError(f"found no free port between {_FIRST} and {_LAST}")

    def release(self) -> None:
        self._holder.close()

    def _claim(self) -> bool:
        self._holder = socket.socket(socket.AF_UNIX)
        try:
            self._holder.bind(f"\0proctor-port-{self.number}")
            with socket.socket() as trial:
                trial.bind(("", self.number))  # never listens; fails if the port is in use on any address
        except OSError:
            self._holder.close()
            return False
        return True


def _ephemeral_range() -> range:
    try:
        with open("/proc/sys/net/ipv4/ip_local_port_range") as file:
            low, high = map(int, file.read().split())
    except (OSError, ValueError):
        return range(0)
    return range(low, high + 1)
