"""Connections between proctor's processes. One from `Listener.accept` never blocks, and one from `connect` does."""

from .linux import sockets as _system

Connection = _system.Connection
Listener = _system.Listener
connect = _system.connect
pair = _system.pair
file_handle = _system.file_handle
wait = _system.wait
