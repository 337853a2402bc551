"""One supervised process: starting it, its clock, what is seen of it at an incident, and what it leaves behind.

Begin with `worker.Worker`. It knows nothing of other workers, and records nothing: it returns `events`.
"""
