"""Faults injected from outside the product."""

import itertools
import os
import signal

from onward.store.disk import Log
from onward.store.git import Git


def arm(point):
    """Kill this process at its Nth durable write or git call."""
    count = itertools.count(1)

    def crashing(function, last_act=lambda *args: None):
        def wrapper(*args, **keywords):
            if next(count) == point:
                last_act(*args)
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*args, **keywords)

        return wrapper

    def tear(log, line):
        # The note that an agent has finished is what makes it finished, so that one is written whole.
        with log.path.open("ab") as file:
            file.write(line + b"\n" if b'"finished":{' in line else line[: len(line) // 2])

    os.fsync = crashing(os.fsync)
    Git.run = crashing(Git.run)
    Log.append = crashing(Log.append, tear)
