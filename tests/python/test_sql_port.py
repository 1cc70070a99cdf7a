"""What a session on the SQL port sees, and what it cannot do."""

import threading

import psycopg
import pytest
from conftest import eventually, shared
from psycopg import errors

HEAVY = [
    "select sum(a.n * b.n % 7) from generate_series(1, 1000000) a(n), generate_series(1, 1000000) b(n)",
    "select count(*) from generate_series(1, 1000000000000) own(n) where n % 7 = 9",
]


def orders(project, count, settings=""):
    project.put(
        "puppi.yml",
        f"{settings}\nretention: {{ keep: 1 }}\nsources:\n  - {{ key: raw/order, file: orders.csv, schema: {{ id: integer }} }}\n",
    )
    project.put("models/mart/total.sql", 'select count(*) as orders from "raw/order"')
    deliver(project, range(count))


def deliver(project, values, code=0):
    project.put("orders.csv", "\n".join(["id", *map(str, values)]))
    project.run("--atomic", code=code)


def one(client, query):
    return client.execute(query).fetchone()[0]


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_transaction_sees_one_moment_whatever_is_published_or_collected(project, serve, is_shared):
    orders(project, 3, shared(project) if is_shared else "")
    server = serve(project)
    with server.connect(autocommit=False) as early, server.connect() as late:
        assert one(early, "select orders from mart.total") == 3
        for count in (4, 5):
            deliver(project, range(count))
            assert one(late, "select count(*) from raw.order") == count
        project.cli("gc")
        assert one(early, "select sum(id) from raw.order") == 3
        assert one(early, "select rows from puppi.assets where key = 'raw/order'") == 3
        early.commit()
        assert one(early, "select orders from mart.total") == 5


def test_readers_see_no_mixed_state_while_runs_publish(project, serve):
    orders(project, 1)
    server, done, seen = serve(project), threading.Event(), []

    def read():
        with server.connect() as client:
            while not done.wait(0.02):
                try:
                    seen.append(one(client, "select (select count(id) from raw.order) - orders from mart.total"))
                except psycopg.Error as error:
                    seen.append(error)

    readers = [threading.Thread(target=read) for _ in range(4)]
    for reader in readers:
        reader.start()
    try:
        for count in range(2, 8):
            deliver(project, range(count))
            project.cli("gc")
    finally:
        done.set()
    for reader in readers:
        reader.join()
    assert set(seen) == {0}


def test_a_held_write_is_seen_only_by_name_and_a_quarantined_latest_has_a_notice(project, serve):
    orders(project, 2)
    project.put("orders.csv", "id\n1\nn/a\n3\n")
    project.run(code=1)
    server, notices = serve(project), []
    with server.connect() as client:
        client.add_notice_handler(lambda own: notices.append(own.message_primary))
        assert one(client, "select count(*) from raw.order") == 2
        assert one(client, 'select count(*) from "raw/order@held"') == 3
        failed = "select asset, state, name from puppi.checks where result <> 'pass'"
        assert client.execute(failed).fetchall() == [("raw/order", "held", "schema_contract")]
        assert client.execute("select status, published, held from puppi.runs order by started_at").fetchall() == [
            ("success", 2, 0),
            ("failed", 0, 1),
        ]
        assert notices == []
        project.edit("puppi.yml", "id: integer", "id: date")
        project.cli("deploy")
        assert one(client, "select quarantined from puppi.assets where key = 'raw/order'")
        assert one(client, "select count(*) from raw.order") == 2
        assert len(notices) == 1 and "quarantined" in notices[0]


def test_the_database_is_the_environment(project, serve):
    orders(project, 2)
    server = serve(project)
    project.cli("env", "create", "dev")
    project.put("models/mart/total.sql", 'select count(*) * 10 as orders from "raw/order"')
    project.cli("deploy", "--env", "dev")
    project.run("--env", "dev")
    with server.connect() as prod, server.connect(database="dev") as dev:
        assert [one(own, "select current_database() || orders from mart.total") for own in (prod, dev)] == [
            "prod2",
            "dev20",
        ]
    with pytest.raises(psycopg.OperationalError, match="nowhere"):
        server.connect(database="nowhere")


def test_nothing_is_written_and_no_file_is_opened(project, serve):
    orders(project, 2)
    file, new = project.folder / "orders.csv", project.folder / "new.csv"
    with serve(project).connect() as client:
        for change in [
            "insert into raw.order values (1)",
            "delete from raw.order",
            "update raw.order set id = 1",
            "drop table raw.order",
            "create table other as select 1",
            f"copy (select 1) to '{new}'",
            f"create external table other stored as csv location '{file}'",
        ]:
            with pytest.raises(errors.ReadOnlySqlTransaction):
                client.execute(change)
        for source in [f"'{file}'", f'"{file}"', f"read_csv('{file}')", f"pg_read_file('{file}')"]:
            with pytest.raises(psycopg.Error):
                client.execute(f"select * from {source}")
        for change in ["select 1 into other", "with gone as (delete from raw.order returning id) select * from gone"]:
            with pytest.raises(psycopg.Error):
                client.execute(change)
        assert one(client, "select count(*) from raw.order") == 2 and not new.exists()


def test_a_failure_ends_the_transaction_and_not_the_session(project, serve):
    orders(project, 2)
    with serve(project).connect(autocommit=False) as client:
        with pytest.raises(psycopg.DataError, match="division by zero"):
            client.execute("select 1 / id from raw.order")
        with pytest.raises(errors.InFailedSqlTransaction):
            client.execute("select 1")
        client.rollback()
        with pytest.raises(errors.FeatureNotSupported, match="timezone"):
            client.execute("set time zone 'Europe/Paris'")
        client.rollback()
        assert one(client, "show timezone") == "UTC"


@pytest.mark.parametrize("query", HEAVY)
def test_a_heavy_query_stops_nothing_else_and_can_be_cancelled(project, serve, query):
    orders(project, 2)
    server, ends = serve(project), []

    def ask(client):
        try:
            client.execute(query)
        except errors.QueryCanceled:
            ends.append("cancelled")

    clients = [server.connect() for _ in range(4)]
    for client in clients:
        threading.Thread(target=ask, args=[client], daemon=True).start()
    assert server.ask("/api/v1/runs", server.token, {"force": True})[0] == 202
    eventually(lambda: project.json("runs", "r2")["status"] == "success")
    with server.connect() as other:
        assert one(other, "select count(id) from raw.order") == 2
        other.execute("set statement_timeout = '200ms'")
        with pytest.raises(errors.QueryCanceled, match="timeout"):
            other.execute(query)
    assert ends == []
    for client in clients:
        client.cancel_safe()
    eventually(lambda: len(ends) == 4)
    for client in clients:
        assert one(client, "select 1") == 1
        client.close()


def test_limits_are_refused_clearly(project, serve):
    orders(project, 2)
    project.variables["PUPPI_SQL_MEMORY"] = "64MiB"
    server = serve(project)
    with server.connect() as client, pytest.raises(psycopg.Error, match="memory"):
        client.execute("select length(string_agg(repeat('x', 1000) || n, '')) from generate_series(1, 10000000) own(n)")
    with server.connect() as client, pytest.raises(psycopg.OperationalError, match="limit|closed|reset"):
        client.execute(f"select '{'x' * (5 << 20)}'")
    clients = []
    with pytest.raises(psycopg.OperationalError, match="200 sessions"):
        while len(clients) <= 200:
            clients.append(server.connect())
    assert len(clients) > 190 and server.ask("/api/v1/assets", server.token)[0] == 200
    for client in clients:
        client.close()


@pytest.mark.parametrize("binary", [False, True])
def test_a_time_that_would_lose_digits_fails_the_query(project, serve, binary):
    project.put("puppi.yml", "sources: [{ key: event, file: a.csv, schema: { at: timestamp } }]")
    project.put("a.csv", "at\n2025-03-01T00:00:00.123456789Z\n")
    project.run()
    with serve(project).connect() as client:
        for value in ("at", "array[at]"):
            with pytest.raises(psycopg.Error, match="finer than a microsecond"):
                client.execute(f"select {value} from event", binary=binary)
        cut, text = client.execute(
            "select date_trunc('microseconds', at), at::text from event", binary=binary
        ).fetchone()
        assert cut.microsecond == 123456 and ".123456789" in text
