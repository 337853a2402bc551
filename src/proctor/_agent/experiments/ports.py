"""Gives a test that binds a fixed port a free one in its place, without its knowing."""

from __future__ import annotations

import socket
from typing import Any

from .base import Context


def start(ports: list[int], context: Context) -> None:
    moved: dict[int, int] = {}
    real_bind, real_name = socket.socket.bind, socket.socket.getsockname

    def port_of(address: Any) -> int | None:
        return address[1] if isinstance(address, tuple) and len(address) > 1 and address[1] in ports else None

    def bind(self: socket.socket, address: Any) -> None:
        if (port := port_of(address)) is None:
            return real_bind(self, address)
        real_bind(self, (address[0], moved.get(port, 0), *address[2:]))
        moved[port] = real_name(self)[1]

    def getsockname(self: socket.socket) -> Any:
        address = real_name(self)
        asked = [port for port, given in moved.items() if isinstance(address, tuple) and address[1] == given]
        return (address[0], asked[0], *address[2:]) if asked else address

    def redirected(name: str) -> Any:
        real = getattr(socket.socket, name)

        def call(self: socket.socket, *args: Any) -> Any:
            *rest, address = args
            if (port := port_of(address)) in moved:
                address = (address[0], moved[port], *address[2:])
            return real(self, *rest, address)

        return call

    methods = {name: redirected(name) for name in ("connect", "connect_ex", "sendto")}
    for name, method in (methods | {"bind": bind, "getsockname": getsockname}).items():
        setattr(socket.socket, name, method)
