"""Decides which process runs which test, and what follows a death. It reads no clock and starts no process.

Begin with `scheduler.Scheduler`: it is told what has happened, and answers with `decisions`.
"""
