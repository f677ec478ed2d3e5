"""Tracking servers and databases that are busy or down. Each is one that the test starts on loopback."""

import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from repro_framework._app.job import new_job
from repro_framework._app.tracking.location import Location
from repro_framework._app.tracking.runs import open_run
from repro_framework._app.tracking.store import Store, Unavailable, open_store

QUICK = "oracle=init T=16 checkpoints=0"


@contextmanager
def answering(statuses):
    """A server that gives these statuses in turn, and after them an experiment. It yields its Location."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status = statuses.pop(0) if statuses and "experiments" in self.path else 200
            body = json.dumps({"experiment": {"experiment_id": "7", "name": "x"}}).encode() if status == 200 else b"No."
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Retry-After", "600")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield Location(f"http://127.0.0.1:{server.server_port}", None, "x")
        finally:
            server.shutdown()


def test_each_status_that_mlflow_calls_transient_is_tried_again(cli, pauses):
    from mlflow.utils.request_utils import _TRANSIENT_FAILURE_RESPONSE_CODES

    for status in _TRANSIENT_FAILURE_RESPONSE_CODES:
        with answering(left := [status] * 2) as location:
            assert (open_store(location).experiment_id, left) == ("7", [])


def test_a_refusal_is_not_tried_again(cli, pauses):
    with answering([403]) as location, pytest.raises(Unavailable, match="403"):
        open_store(location)
    assert pauses == []


def test_a_server_that_stays_busy_costs_one_short_wait(cli, pauses):
    with answering([429] * 99) as location, pytest.raises(Unavailable, match=r"busy .* 429"):
        open_store(location)
    assert sum(pauses) == pytest.approx(5)


def test_a_run_whose_making_was_not_confirmed_is_not_made_twice(cli, mlflow, pauses, monkeypatch):
    from mlflow.exceptions import RestException

    def make_and_fail(*arguments, create=mlflow.create_run):
        create(*arguments)
        raise RestException({"error_code": "TEMPORARILY_UNAVAILABLE", "message": "Gone for now."})

    monkeypatch.setattr(mlflow, "create_run", make_and_fail)
    job = new_job("unconfirmed", ["T=1"])
    run = open_run(Store(mlflow, "1", Location("http://127.0.0.1:1", None, "x")), job)
    mlflow.set_terminated(run.info.run_id)
    assert [one.info.run_id for one in mlflow.search_runs(["1"], "tags.launch = 'unconfirmed'")] == [run.info.run_id]


def test_a_failure_is_not_hidden_by_asynchronous_logging(cli, mlflow, monkeypatch):
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    monkeypatch.setenv("MLFLOW_ENABLE_ASYNC_LOGGING", "true")
    monkeypatch.setattr(SqlAlchemyStore, "log_batch", lambda *arguments, **options: 1 / 0)
    done = cli(QUICK)
    assert (done.status, "did not get this result" in done.err, "logged to" in done.out) == (0, True, False)


def test_the_experiment_can_be_chosen_by_its_id(cli, mlflow, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", number := mlflow.create_experiment("by id", tmp_path.as_uri()))
    done = cli(QUICK)
    assert mlflow.get_run(done.record["mlflow_run_id"]).info.experiment_id == number
    assert f"/#/experiments/{number}/runs/" in done.out


@pytest.mark.parametrize(
    ("variables", "words"),
    [({"ID": "999"}, "no experiment with MLFLOW_EXPERIMENT_ID=999"), ({"ID": "1", "NAME": "other"}, "Unset one")],
)
def test_an_experiments_id_that_does_not_fit_is_named(mlflow, workspace, monkeypatch, variables, words):
    for key, value in variables.items():
        monkeypatch.setenv(f"MLFLOW_EXPERIMENT_{key}", value)
    with pytest.raises(Unavailable, match=words):
        open_store(Location.current(workspace))


@pytest.mark.parametrize("user", ["me", "me:a", "postgres"])
def test_a_users_name_is_not_masked_inside_other_words(user):
    location = Location(f"postgresql://{user}@127.0.0.1:1/db", None, "x")
    words = "The name of a postgresql parameter is lame."
    assert location.redact(f"{words} {location.uri}") == (
        f"{words.replace(' a ', ' *** ') if ':' in user else words} postgresql://***@127.0.0.1:1/db"
    )


def test_a_database_that_is_down_is_asked_once(cli, monkeypatch):
    import sqlalchemy

    def create_engine(url, connect_args, **options):
        """No driver for PostgreSQL is needed to meet a closed port."""

        def connect():
            attempts.append(connect_args)
            socket.create_connection((url.host, url.port))

        return real("sqlite://", creator=connect, **options)

    attempts, real = [], sqlalchemy.create_engine
    monkeypatch.setattr(sqlalchemy, "create_engine", create_engine)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(Unavailable, match="The database does not answer"):
            open_store(Location(f"postgresql://me@127.0.0.1:{closed.getsockname()[1]}/db", None, "x"))
    assert attempts == [{"connect_timeout": 5}]
