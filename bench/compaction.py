"""Time and peak memory of compaction on large and awkward logs.

Usage: python bench/compaction.py [CASE ...]

Each case runs in a process of its own, which streams a generated log through `digest`. The time is the processor time
of that process, generating the log included. Exits 1 if a case passes 10 s or 150 MB, or loses the failure in it.
"""

import random
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator

from onward.errors import digest

MB = 1_000_000
NEEDLE = "src/cart.c:14:3: error: 'quantity' undeclared"
SECRETS = [f"value-of-secret-number-{n}" for n in range(5)]
RANDOM = random.Random(0)
LETTERS = bytes(97 + n % 26 for n in range(256))


def lines(template: str) -> bytes:
    return "".join(template.format(n=n) for n in range(20_000)).encode()


def distinct_errors() -> bytes:
    return b"".join(b"Error: job %s failed\n" % RANDOM.randbytes(30).translate(LETTERS) for _ in range(20_000))


def passing() -> bytes:
    return lines("\x1b[32mtests/test_api.py::test_error_is_reported[{n}] PASSED\x1b[0m [ 42%]\n")


# Megabytes, and a maker of the stretch that is repeated to fill them.
CASES: dict[str, tuple[int, Callable[[], bytes]]] = {
    "passing-25": (25, passing),
    "passing-50": (50, passing),
    "passing-100": (100, passing),
    "all-errors": (100, distinct_errors),
    "short-lines": (100, lambda: lines("{n}\n")),
    "progress-bar": (100, lambda: lines("\r[=====>    ] {n}/20000")),
    "one-line": (50, lambda: lines('{{"id": {n}, "state": "fine"}}, ')),
    "binary": (100, lambda: RANDOM.randbytes(MB)),
    "invalid-utf8": (100, lambda: lines("row {n} of caf? au lait\n").replace(b"?", b"\xe9\xff")),
}


def log(size: int, stretch: bytes) -> Iterator[bytes]:
    """`size` bytes, with the one real failure in the middle."""
    count = -(-size // len(stretch))
    for n in range(count):
        yield stretch
        if n == count // 2:
            yield f"\n{NEEDLE}\n".encode()


def measure(name: str) -> bool:
    megabytes, make = CASES[name]
    stretch = make()
    start = time.process_time()
    kept = NEEDLE in digest(log(megabytes * MB, stretch), secrets=SECRETS).text
    seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / MB
    print(f"{name:14}{megabytes:4} MB {seconds:5.1f} s {peak:4.0f} MB peak   failure {'kept' if kept else 'LOST'}")
    return kept and seconds < 10 and peak < 150


if __name__ == "__main__":
    names = sys.argv[1:] or list(CASES)
    if len(names) == 1:
        sys.exit(not measure(names[0]))
    sys.exit(max(subprocess.run([sys.executable, __file__, name], check=False).returncode for name in names))
