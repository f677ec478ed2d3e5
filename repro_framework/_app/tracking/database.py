"""A store in a database server, such as PostgreSQL, that the client reaches without a tracking server."""

import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from .patience import wait_seconds

_LOCK = zlib.crc32(b"repro_framework")
_TIMEOUT_KEYS = {"pg8000": "timeout", "pyodbc": "timeout", "pymssql": "login_timeout"}


def is_database_server(uri: str) -> bool:
    return uri.partition(":")[0].partition("+")[0] in ("postgresql", "mysql", "mssql")


@contextmanager
def reserved(uri: str, lock_seconds: float) -> Iterator[None]:
    """Fail after one short wait if the server is down. On PostgreSQL, also keep other commands waiting meanwhile.

    MLflow would try a dead server for two minutes, and takes no lock while it makes the schema.
    """
    from sqlalchemy import NullPool, create_engine, make_url, text

    url = make_url(uri)
    timeout_key = _TIMEOUT_KEYS.get(url.get_driver_name(), "connect_timeout")
    options = {} if timeout_key in url.query else {timeout_key: wait_seconds()}
    engine = create_engine(url, poolclass=NullPool, isolation_level="AUTOCOMMIT", connect_args=options)
    with engine.connect() as connection:
        if url.get_backend_name() != "postgresql":
            yield
            return
        deadline = time.monotonic() + lock_seconds
        # A statement that waits for the lock would itself hold up the holder's CREATE INDEX CONCURRENTLY.
        while not connection.scalar(text(f"SELECT pg_try_advisory_lock({_LOCK})")):
            if time.monotonic() > deadline:
                raise TimeoutError("Another command keeps the database reserved. End that command.")
            time.sleep(0.2)
        try:
            yield
        finally:
            connection.execute(text(f"SELECT pg_advisory_unlock({_LOCK})"))  # a pooler may keep the session open
