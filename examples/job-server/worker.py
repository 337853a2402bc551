"""The worker process: reads jobs from stdin and answers on stdout. A job can be stopped only by killing it."""

import json
import os
import sys
import time


def say(**message):
    print(json.dumps(message), flush=True)


time.sleep(0.2)  # stands for loading a solver
say(event="ready")
for line in sys.stdin:
    job = json.loads(line)
    say(event="started", job=job["id"], pid=os.getpid())
    time.sleep(job["seconds"])
    say(event="finished", job=job["id"], result=sum(job["numbers"]))  # anything but numbers crashes the worker
