"""`onward ARGS`, killed at its Nth durable write or git call. Usage: crasher.py N ARGS...

It exits 99 if the command ends before that.
"""

import itertools
import os
import signal
import sys

from onward.cli.main import main
from onward.store.disk import Log
from onward.store.git import Git

NEVER_REACHED = 99


def arm(point):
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


if __name__ == "__main__":
    arm(int(sys.argv.pop(1)))
    try:
        main()
    except SystemExit as end:
        sys.exit(end.code or NEVER_REACHED)
