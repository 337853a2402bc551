"""The supervisor's terminal and output."""

from .posix import terminal as _system

TerminalModes = _system.TerminalModes
OutputPipe = _system.OutputPipe
output_is_blocked = _system.output_is_blocked
