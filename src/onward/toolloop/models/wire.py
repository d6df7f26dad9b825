"""What the two providers' formats have in common, and what their errors mean."""

import email.utils
import math
import os
import re
import time
from collections.abc import Mapping
from typing import Any

import msgspec

from onward.errors import find_secrets, redact
from onward.toolloop.state import Call, Fault, ModelFault

# The loop retries, not the SDK: its waits are on record and bounded, while Anthropic's SDK sleeps out any Retry-After.
SDK_RETRIES = 0
SECONDS, SECONDS_TO_CONNECT = 600, 10

# No provider has a status for these, and compatible servers have no common code.
_OVERFLOW = re.compile(
    r"prompt is too long|context.(length|window|size|limit)|maximum (context|prompt|model) length"
    r"|input (is too long|token count)|request.too.large",
    re.IGNORECASE,
)
_USAGE_LIMIT = re.compile(r"usage.limit|spend.limit|daily.(quota|limit)|per.day", re.IGNORECASE)
_BILLING = re.compile(r"insufficient.(quota|credit|balance)|credit balance|billing_", re.IGNORECASE)


def arguments(call: Call) -> dict[str, Any]:
    """Servers refuse a conversation in which a call's arguments are not an object, even if the model wrote them."""
    try:
        return msgspec.json.decode(call.arguments, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        return {}


def fault(kind: Fault, text: str, retry_after: float | None = None) -> ModelFault:
    text = redact(" ".join(text.split()), find_secrets(os.environ))
    return ModelFault(kind=kind, text=text[:500], retry_after=retry_after)


def no_connection(url: object, error: Exception) -> ModelFault:
    return fault("passing_fault", f"no answer from {url}: {error.__cause__ or error}")


def not_understood(url: object, body: bytes) -> ModelFault:
    return fault("setup_fault", f"{url} does not speak this API; check the base URL. It said {body[:200]!r}")


def http_fault(status: int, body: str, headers: Mapping[str, str]) -> ModelFault:
    return fault(_kind(status, body, headers), f"HTTP {status}: {_message(body)}", _retry_after(headers))


def _kind(status: int, body: str, headers: Mapping[str, str]) -> Fault:
    if status in (401, 402, 403) or _BILLING.search(body):
        return "login_fault"
    if status == 413 or _OVERFLOW.search(body):
        return "overflow"
    if status in (400, 429) and _USAGE_LIMIT.search(body):
        return "usage_limit"
    if status in (408, 409, 429) or status >= 500 or headers.get("x-should-retry") == "true":  # as the SDKs have it
        return "passing_fault"
    return "setup_fault"


def _message(body: str) -> str:
    try:
        return str(msgspec.json.decode(body)["error"]["message"])
    except (msgspec.DecodeError, LookupError, TypeError):
        return body


def _retry_after(headers: Mapping[str, str]) -> float | None:
    try:
        if "retry-after-ms" in headers:
            seconds = float(headers["retry-after-ms"]) / 1000
        elif date := email.utils.parsedate_tz(headers.get("retry-after", "")):
            seconds = email.utils.mktime_tz(date) - time.time()
        else:
            seconds = float(headers.get("retry-after", ""))
    except (ValueError, OverflowError):
        return None
    return max(seconds, 0.0) if math.isfinite(seconds) else None
