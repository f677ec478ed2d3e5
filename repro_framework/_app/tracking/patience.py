"""Repeats a request that a tracking server could not take, for one short wait.

MLflow's own retries are counted and not timed, so they would wait four minutes for a server that is down.
"""

import os
import re
import time
from collections.abc import Callable
from typing import TypeVar

Answer = TypeVar("Answer")

WAIT_SECONDS = 5
IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": str(WAIT_SECONDS)}
TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)  # those that MLflow itself retries
_FIRST_PAUSE = 0.1
_STATUS_IN_TEXT = re.compile(
    r"too many (\d{3}) error responses|error code (\d{3}) != 200|^(\d{3}) \w+ Error|Failed to query \S+: (\d{3})\b"
)


def wait_seconds() -> int:
    """A user who shortens MLflow's timeout shortens the wait too."""
    timeout = os.environ.get("MLFLOW_HTTP_REQUEST_TIMEOUT", "")
    return min(int(timeout), WAIT_SECONDS) if timeout.isdecimal() else WAIT_SECONDS


def patiently(request: Callable[[], Answer]) -> Answer:
    """Return the answer to `request`, which must be safe to repeat."""
    deadline, pause = time.monotonic() + wait_seconds(), _FIRST_PAUSE
    while True:
        try:
            return request()
        except Exception as error:
            left = deadline - time.monotonic()
            if left <= 0 or not (http_status(error) in TRANSIENT_STATUSES or is_unanswered(error)):
                raise
        time.sleep(min(pause, left))
        pause *= 2


def http_status(error: Exception) -> int | None:
    from mlflow.exceptions import RestException

    if isinstance(error, RestException):
        return int(error.get_http_status_code())  # type: ignore[no-untyped-call]
    found = _STATUS_IN_TEXT.search(str(error))  # MLflow keeps only the text of the HTTP library's error
    return int(found[found.lastindex or 0]) if found else None


def is_unanswered(error: Exception) -> bool:
    return bool(re.search(r"timed out|timeout exception|Connection (refused|aborted|reset)|NewConnection", str(error)))
