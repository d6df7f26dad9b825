import json

import pytest

from onward.errors import digest, find_secrets, redact, redact_stream

# Put together here, so that secret scanners do not take this file for a leak.
BODY = "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"
TOKENS = [
    *(prefix + BODY for prefix in ("sk-", "sk-ant-api03-", "ghp_", "github_pat_", "glpat-", "xoxb-1", "npm_", "hf_")),
    "AKIA" + "B7" * 8,
    "AIza" + BODY[:35],
    f"eyJ{BODY}.eyJ{BODY}.{BODY}",
]
KEY = "-----BEGIN RSA PRIVATE" + f" KEY-----\n{BODY}\n{BODY}\nZm9v==\n-----END RSA PRIVATE KEY-----\n"


def test_secret_looking_variables_and_url_passwords_are_found() -> None:
    env = {"OPENAI_API_KEY": "k-123456789", "PGPASSWORD": "hunter2-x", "DATABASE_URL": "postgres://me:p4ss-w0rd!@db/x"}
    assert find_secrets(env) == ("k-123456789", "p4ss-w0rd!", "hunter2-x")


@pytest.mark.parametrize(
    "setting",
    [
        "SSH_AUTH_SOCK=/tmp/ssh-XX/agent.1",
        "GIT_AUTHOR_NAME=Ada Lovelace",
        "GIT_CONFIG_KEY_0=safe.directory",
        "PWD=somewhere-long",
        "GOOGLE_APPLICATION_CREDENTIALS=/home/ada/key.json",
        "TOKENIZERS_PARALLELISM=sometimes",
        "MAX_TOKENS=10000000",
        "API_KEY=short",
        "DB_PASSWORD=password",
        "DATABASE_URL=postgres://postgres:postgres@db/x",
    ],
)
def test_harmless_variables_are_not_secrets(setting: str) -> None:
    name, value = setting.split("=")
    assert find_secrets({name: value}) == ()


@pytest.mark.parametrize("token", TOKENS)
def test_token_shapes_are_redacted(token: str) -> None:
    assert redact(f"sent '{token}' twice") == "sent '[redacted]' twice"


@pytest.mark.parametrize("template", ["Authorization: Bearer {}", "https://ada:{}@host/x", "MY_API_KEY={} make"])
def test_secret_is_known_by_its_setting(template: str) -> None:
    assert redact(template.format(BODY)) == template.format("[redacted]")


@pytest.mark.parametrize(
    "text",
    [
        "commit 8c52d6b1f0a94c7e8c52d6b1f0a94c7e8c52d6b1",
        "task-0123456789abcdef0123456789 and sk-learn-is-a-library-for-python3",
        "token = lexer.next_token(); password = request.form['password']",
        "API_KEY=$OTHER_KEY_NUMBER_2_OF_3 SECRET=settings_version_2_x.secret",
        "Bearer authentication-is-described-below",
        "git@github.com:a/b.git http://localhost:8080/@scope https://user:${PASSWORD}@host",
        'if line == "-----BEGIN PRIVATE KEY-----":',
    ],
)
def test_code_hashes_and_prose_are_left_alone(text: str) -> None:
    assert redact(text) == text


def test_private_key_loses_its_body() -> None:
    assert redact(KEY).splitlines()[1:] == ["[redacted]", "-----END RSA PRIVATE KEY-----"]


def test_overlapping_secrets_leave_no_piece() -> None:
    assert redact("x abcdefghij x", ["abcdefgh", "cdefghij", ""]) == "x [redacted] x"


def test_redacted_json_is_still_json() -> None:
    secret = 'qu"o\\ted-é-secret'
    for ensure_ascii in (True, False):
        line = json.dumps([secret, f"a\n{TOKENS[0]}", KEY], ensure_ascii=ensure_ascii)
        assert json.loads(redact(line, [secret])) == ["[redacted]", "a\n[redacted]", redact(KEY)]


def test_stream_is_redacted_wherever_it_is_split() -> None:
    secret = "first-line-é\nsecond-line"
    log = f"a {TOKENS[2]} b\n{KEY}> first-line-é\n> second-line\n".encode()
    expected = redact(log.decode(), [secret]).encode() + b"\xff"
    assert b"line" not in expected
    for at in range(len(log)):
        assert b"".join(redact_stream([log[:at], log[at:], b"\xff"], [secret])) == expected


def test_stream_gives_each_line_as_soon_as_it_is_complete() -> None:
    assert list(redact_stream([b"one\ntw", b"o\n"], ["hunter2-x"])) == [b"one\n", b"two\n"]


def test_endless_line_is_passed_on_in_pieces_without_a_leak() -> None:
    log = f"{TOKENS[2]} hunter2-x ".encode() * 4000
    pieces = list(redact_stream((log[at : at + 7001] for at in range(0, len(log), 7001)), ["hunter2-x"]))
    assert len(pieces) > 2
    assert b"".join(pieces) == b"[redacted] [redacted] " * 4000


def test_no_half_secret_survives_a_cut() -> None:
    log = ("Error: " + "QZQZQZQZ-9 " * 2000).encode()
    assert not any("Q" in "".join(digest([log], budget, ["QZQZQZQZ-9"])) for budget in range(150, 162))


def test_colour_codes_do_not_hide_a_secret() -> None:
    assert digest([b"hunt\x1b[1mer2-x"], secrets=["hunter2-x"]).text == "[redacted]"
