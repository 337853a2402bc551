"""The command line: one module a command, each with `main(args) -> int`."""
