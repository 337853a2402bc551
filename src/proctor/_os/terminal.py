"""The supervisor's terminal and output."""

import sys

if sys.platform == "win32":
    from .windows import terminal as _system
else:
    from .posix import terminal as _system

TerminalModes = _system.TerminalModes
OutputPipe = _system.OutputPipe
write = _system.write
is_one_stream = _system.is_one_stream
is_terminal = _system.is_terminal
shows_colours = _system.shows_colours
output_is_blocked = _system.output_is_blocked
