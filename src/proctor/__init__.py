"""A supervisor for Python test suites that start processes.

The public surface is the `proctor` command and `proctor.testing`. Every module whose name starts with an
underscore is private.
"""

__version__ = "0.1.0"
