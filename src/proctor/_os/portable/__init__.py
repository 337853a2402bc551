"""The back end for macOS, and for any other POSIX system that has no subreaper. It stands on psutil."""
