from onward.errors import compact_error


def caused(error: Exception, cause: Exception | None) -> Exception:
    error.__cause__ = cause
    return error


def test_exception_is_one_line_with_its_retry() -> None:
    line = compact_error(ConnectionError("pricing API\n  timeout 30s"), retry=(2, 3))
    assert line == "ConnectionError: pricing API timeout 30s | retry 2/3"


def test_long_chain_keeps_the_outermost_and_the_root() -> None:
    error: Exception = KeyError("day")
    for n in range(5):
        error = caused(ValueError(n), error)
    assert compact_error(error) == "ValueError: 4 <- … <- ValueError: 0 <- KeyError: 'day'"


def test_context_is_told_unless_suppressed() -> None:
    error = ValueError()
    error.__context__ = KeyError(1)
    assert compact_error(error) == "ValueError <- KeyError: 1"
    assert compact_error(caused(error, None)) == "ValueError"


def test_chain_that_loops_ends() -> None:
    one, other = ValueError(1), KeyError(2)
    assert compact_error(caused(one, caused(other, one))) == "ValueError: 1 <- KeyError: 2"


def test_group_counts_like_members() -> None:
    group = ExceptionGroup("tasks", [TimeoutError("slow"), TimeoutError("slow"), caused(OSError("disk"), KeyError(1))])
    assert compact_error(group) == "ExceptionGroup: tasks [TimeoutError: slow (×2); OSError: disk <- KeyError: 1]"


def test_long_message_leaves_room_for_the_cause_and_the_retry() -> None:
    line = compact_error(caused(ValueError("x" * 5000), KeyError("day")), retry=(1, 3), budget=100)
    assert len(line) == 100
    assert line.endswith(" <- KeyError: 'day' | retry 1/3")


def test_notes_are_kept_and_secrets_are_not() -> None:
    error = ValueError("bad hunter2-x")
    error.add_note("row 7")
    assert compact_error(error, secrets=["hunter2-x"]) == "ValueError: bad [redacted]; row 7"


def test_exception_that_cannot_print_itself_is_still_named() -> None:
    class Broken(Exception):
        def __str__(self) -> str:
            raise RuntimeError

    assert compact_error(Broken()) == "Broken: <unprintable>"
