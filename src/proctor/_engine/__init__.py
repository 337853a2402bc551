"""Takes a `Job` and gives a `Summary`. It is the only part of proctor that starts test processes or writes a journal.

Begin with `engine.Engine`, then `run.Run`. A suite is run by `dispatcher.Dispatcher`, and a command by `command`.
There is one thread and one loop, `pool.Pool.poll`, so events are handled in one order.
"""
