"""`--cluster`: suites, rounds and trials on the workers of a Dask cluster.

    client ── Dask scheduler ── Dask worker ── supervisor ── the tests' processes

A *host* is one Dask worker with its supervisor, which lasts for the run and works in its own copy of the project.
`task.py` runs in the Dask worker, `supervisor.py` in the supervisor, and all else in the client.
Only `connection.py` and `task.py` import Dask.
"""
