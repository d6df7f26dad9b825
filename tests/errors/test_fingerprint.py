from pathlib import Path

import pytest

from onward.errors import fingerprint, stable

FIXTURES = Path(__file__).parent.parent / "fixtures" / "errors"
CHATTER = "".join(f"copied file {n}\n" for n in range(100))


@pytest.mark.parametrize("case", sorted(log.parent.name for log in FIXTURES.glob("*/again.log")))
def test_real_fault_has_one_fingerprint_and_another_fault_another(case: str) -> None:
    first, again, other = (
        fingerprint((FIXTURES / case / f"{n}.log").read_text()) for n in ("output", "again", "other")
    )
    assert first == again != other


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("cart.go:14:2: undefined: qty", "cart.go:19:7: undefined: qty"),
        ('File "a.py", line 3, in test_expected', 'File "a.py", line 30, in test_expected'),
        ("order.ts(4,18): error TS2551", "order.ts(5,2): error TS2551"),
        ("2026-01-02 10:00:01,123 [411] died", "2026-01-03 11:30:09,001 [9001] died"),
        ("1 failed in 0.52s", "1 failed in 12.01s"),
        ("✕ gives the expected sum (3 ms)", "✕ gives the expected sum"),
        ("assert <Cart object at 0x7f3a2c> == 3", "assert <Cart object at 0x7e11b0> == 3"),
        ("no /tmp/pytest-of-a/pytest-3/t0/x.csv", "no /tmp/pytest-of-a/pytest-4/t0/x.csv"),
        ("ld: /tmp/cc0zoT73.o: in main", "ld: /tmp/ccXb12qq.o: in main"),
        ("no /var/folders/ab/T/tmpa1b2c3d4", "no /var/folders/ab/T/tmpzz99yy88"),
        ("ci.sh: line 6: 10806 Segmentation fault", "ci.sh: line 7:   912 Segmentation fault"),
        ("refused 127.0.0.1:41777 pid=12", "refused 127.0.0.1:52001 pid=977"),
    ],
)
def test_incidentals_are_ignored(one: str, other: str) -> None:
    assert stable(one) == stable(other)
    assert fingerprint(one) == fingerprint(other)


@pytest.mark.parametrize(
    "template",
    [
        "assert {} == 3",
        "E   assert 'line {}' == 'line 9'",
        "Expected: {}ms",
        "expected '2026-01-01 10:00:0{}' to be noon",
        "assert 0xdeadbee{} == 0",
        "a_test.go:12: Total() = {}, want 750",
        "thread 'main' panicked at a.rs:1:1:\nassertion failed\n  left: {}\n right: 3",
        "Error: totals differ\nmine {}\ntheirs 9",
        "KeyError: {}",
        "the total came to {}",
        "no /tmp/run/data{}.csv",
    ],
)
def test_a_changed_value_is_progress(template: str) -> None:
    assert fingerprint(CHATTER + template.format(1)) != fingerprint(CHATTER + template.format(2))


def test_order_of_failures_does_not_count_but_their_number_does() -> None:
    a, b, c = "a.c:1:1: error: no x\n", "b.c:1:1: error: no y\n", "a.c:9:1: error: no x\n"
    assert fingerprint(a + b) == fingerprint(b + a)
    assert len({fingerprint(log) for log in (a, a + b, a + c)}) == 3


def test_more_passing_tests_and_an_edited_source_line_do_not_count() -> None:
    log = "____ test_a ____\n\n>       assert {}\nE       KeyError: 'x'\n\na.py:3: KeyError\n1 failed, {} passed in 1s"
    assert fingerprint(log.format("f()", 3)) == fingerprint(log.format("g(1)", 4))
