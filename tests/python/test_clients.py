"""Real clients of PostgreSQL on the SQL port."""

import json
import os
import subprocess
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pandas as pd
import psycopg
import pytest
import sqlalchemy
from conftest import REPOSITORY, Project, Server

SALE = """
    /* puppi
    description: One row for each sale.
    schema: { id: integer, name: string|null, price: decimal|null, share: float|null, paid: boolean|null,
              day: date|null, at: timestamp|null, extra: json|null, raw: binary|null }
    */
    select 1 as id, 'Zoë' as name, 12.50::numeric(10, 2) as price, 0.1::float8 as share, true as paid, date '2025-03-01' as day,
           timestamptz '2025-03-01 10:00:00.123456+00' as at, '{"a": [1, 2]}'::json as extra, '\\x00ff'::bytea as raw
    union all select 9007199254740993, null, null, null, null, null, null, null, null
"""
COLUMNS = ["id", "name", "price", "share", "paid", "day", "at", "extra", "raw"]
AT = datetime(2025, 3, 1, 10, 0, 0, 123456, UTC)
FIRST = (1, "Zoë", Decimal("12.50"), 0.1, True, date(2025, 3, 1), AT, {"a": [1, 2]}, b"\x00\xff")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("clients"))
    project.put("models/core/sale.sql", SALE)
    project.put("models/numbers.sql", "select n from generate_series(1, 20000) as own(n)")
    project.put("models/a/b/Deep.sql", "select 7 as n")
    project.run()
    server = Server(project)
    yield server
    server.stop()


def psql(server, *commands):
    words = [word for command in commands for word in ("-c", command)]
    done = subprocess.run(
        ["psql", "-XAt", "-v", "ON_ERROR_STOP=1", server.address(), *words], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return [line.split("|") for line in done.stdout.splitlines()]


def test_psql_lists_and_describes(server):
    assert [row[:3] for row in psql(server, r"\dt")] == [["public", "numbers", "table"]]
    assert [(row[1], row[-1]) for row in psql(server, r"\dt+ core.*")] == [("sale", "One row for each sale.")]
    assert {"core", "public", "puppi"} <= {row[0] for row in psql(server, r"\dn")}
    assert [row[0] for row in psql(server, r"\l")] == ["prod"]
    for command in (r"\d core.sale", r"\d+ core.sale"):
        columns = psql(server, command)
        assert [row[0] for row in columns] == COLUMNS
        assert [row[1] for row in columns] == [
            "bigint", "text", "numeric(10,2)", "double precision", "boolean", "date", "timestamp with time zone", "json", "bytea",
        ]  # fmt: skip
        assert [row[3] for row in columns[:2]] == ["not null", ""]
    assert psql(server, r"\d") and not psql(server, r"\set QUIET on", r"\dv", r"\df", r"\di")


def test_a_table_has_its_key_and_a_schema_and_a_name(server):
    names = ["core.sale", '"core/sale"', "prod.core.sale", "numbers", "public.numbers", '"a/b/Deep"']
    assert psql(server, *(f"select count(*) from {name}" for name in names)) == [["2"]] * 3 + [["20000"]] * 2 + [["1"]]
    assert psql(server, "set search_path to core, public", "select count(*) from sale")[-1] == ["2"]
    with server.connect() as client:
        listed = "select table_schema, table_name from information_schema.tables where table_schema like 'a%'"
        [names] = client.execute(listed).fetchall()
        assert client.execute('select n from "{}"."{}"'.format(*names)).fetchall() == [(7,)]


@pytest.mark.parametrize("binary", [False, True])
def test_psycopg_gets_each_value(server, binary):
    with server.connect() as client:
        rows = client.execute("select * from core.sale order by id", binary=binary).fetchall()
        assert rows == [FIRST, (9007199254740993, *[None] * 8)]


VALUES = [
    "1::bigint", "-0.001::numeric(10, 3)", "10000.0::numeric(10, 1)", "0::numeric(4, 2)", "1e100::float8", "'NaN'::float8", "'-Infinity'::float8",
    "1e-7::float8", "''", "'a\"b'", "date '0001-01-01'", "timestamptz '1969-12-31 23:59:59.5+00'", "false", "null::text",
    "-9223372036854775807::bigint", "12::numeric(5, 0)", "-12345678901234567890.12::numeric(30, 2)", "date '9999-12-31'",
    "timestamp '2025-03-01 10:00:00'", "timestamp '2025-03-01 00:00:00.000001'", "timestamptz '2025-03-01 23:59:50.12+00'", "true",
    "array[1::bigint, null]", "array['a b', '', 'NULL', 'x\"y', null]", "'\\x'::bytea",
]  # fmt: skip


@pytest.mark.parametrize("binary", [0, 1])
def test_values_have_the_bytes_that_postgresql_sends(server, binary):
    def cells(client):
        result = client.pgconn.exec_params(f"select {', '.join(VALUES)}".encode(), [], result_format=binary)
        assert result.ntuples == 1, result.error_message
        return {text: (result.ftype(at), result.get_value(0, at)) for at, text in enumerate(VALUES)}

    with (
        server.connect() as ours,
        psycopg.connect(os.environ["PUPPI_TEST_POSTGRES"] + "/postgres", options="-c timezone=UTC") as real,
    ):
        found, wanted = cells(ours), cells(real)
    if binary:
        # An array's head may say that it has nulls, and NaN has many forms.
        del found["'NaN'::float8"], wanted["'NaN'::float8"]
    assert found == wanted


@pytest.mark.parametrize("mark", ["%s", "%t", "%b"])
def test_parameters_stay_values(server, mark):
    with server.connect() as client:
        for column, value in zip(COLUMNS, FIRST, strict=True):
            if column != "extra":
                assert client.execute(f'select id from core.sale where "{column}" = {mark}', [value]).fetchall() == [
                    (1,)
                ], column
        assert client.execute(f"select id from core.sale where name = {mark}", ["' or true --"]).fetchall() == []
        assert client.execute(f"select count(*) from numbers where n = any({mark})", [[1, 5, 0]]).fetchone() == (2,)
        # From the fifth time on, psycopg prepares it.
        for limit in range(8):
            assert len(client.execute(f"select n from numbers limit {mark}", [limit]).fetchall()) == limit


def test_parameters_get_the_types_that_postgresql_gives(server):
    def types(client):
        query = "select 1 where 1::bigint = $1 and date '2025-01-01' < $2 and 1 = any($3::bigint[]) and 1::bigint = any($4) limit $5"
        client.pgconn.prepare(b"own", query.encode())
        described = client.pgconn.describe_prepared(b"own")
        return [described.param_type(at) for at in range(5)]

    with server.connect() as ours, psycopg.connect(os.environ["PUPPI_TEST_POSTGRES"] + "/postgres") as real:
        assert types(ours) == types(real)


def test_columns_get_the_names_that_postgresql_gives(server):
    query = "select 1 + 1, count(*), (select max(n) from (select 1 as n) own), (select 1 as one), exists(select 1)"
    with server.connect() as ours, psycopg.connect(os.environ["PUPPI_TEST_POSTGRES"] + "/postgres") as real:
        found, wanted = ([column.name for column in own.execute(query).description] for own in (ours, real))
    assert found == wanted


def test_a_cursor_gives_some_rows_at_a_time(server):
    with server.connect(autocommit=False) as client, client.cursor("named") as cursor:
        cursor.execute("select n from numbers where n > %s order by n", [10])
        assert cursor.fetchmany(2) == [(11,), (12,)]
        cursor.scroll(9000)
        assert [n for (n,) in cursor] == list(range(9013, 20001))


def test_sqlalchemy_reflects_and_pandas_reads(server):
    engine = sqlalchemy.create_engine(server.address().replace("postgresql:", "postgresql+psycopg:"))
    inspector = sqlalchemy.inspect(engine)
    assert {"core", "public"} <= set(inspector.get_schema_names())
    assert inspector.get_table_names("core") == ["sale"] and inspector.get_view_names("core") == []
    assert not inspector.has_table("sale") and inspector.has_table("numbers")
    sale = sqlalchemy.Table("sale", sqlalchemy.MetaData(), schema="core", autoload_with=engine)
    assert sale.comment == "One row for each sale." and not sale.c.id.nullable and sale.c.name.nullable
    assert [str(own.type) for own in sale.c] == [
        "BIGINT", "TEXT", "NUMERIC(10, 2)", "DOUBLE PRECISION", "BOOLEAN", "DATE", "TIMESTAMP", "JSON", "BYTEA",
    ]  # fmt: skip
    with engine.connect() as client:
        assert client.execute(sale.select().where(sale.c.day >= date(2025, 1, 1)).limit(5)).all() == [FIRST]
    assert pd.read_sql_table("numbers", engine)["n"].sum() == 20000 * 20001 // 2
    engine.dispose()


def test_node_postgres(server):
    script = """
        const client = new (require("pg").Client)(process.argv[1]);
        (async () => {
          await client.connect();
          const ask = { name: "own", text: "select id, name, price, paid, at, extra from core.sale where id = $1 and day < $2" };
          const found = [await client.query(ask, [1, "2026-01-01"]), await client.query(ask, [2, "2026-01-01"])];
          const refusal = await client.query("select * from nowhere").catch((error) => error.code);
          console.log(JSON.stringify([...found.map((own) => own.rows), refusal]));
          await client.end();
        })();"""
    found = json.loads(subprocess.check_output(["node", "-e", script, server.address()], cwd=REPOSITORY))
    row = {
        "id": "1",
        "name": "Zoë",
        "price": "12.50",
        "paid": True,
        "at": "2025-03-01T10:00:00.123Z",
        "extra": {"a": [1, 2]},
    }
    assert found == [[row], [], "42P01"]


def test_jdbc_and_its_metadata_calls(server):
    command = [
        "java",
        "-Duser.timezone=Europe/Paris",
        "-cp",
        os.environ["PUPPI_TEST_JDBC"],
        Path(__file__).with_name("Jdbc.java"),
    ]
    done = subprocess.run(
        [*command, f"jdbc:postgresql://127.0.0.1:{server.port}/prod", server.token], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    found = {
        name: own.split(",") if own else [] for name, own in (line.split("=") for line in done.stdout.splitlines())
    }
    assert {"core", "public"} <= set(found.pop("schemas")) and "int8" in found.pop("all types")
    assert found == {
        "catalogs": ["prod"],
        "tables": ["sale"],
        "remarks": ["One row for each sale."],
        "columns": COLUMNS,
        "types": ["int8", "text", "numeric", "float8", "bool", "date", "timestamptz", "json", "bytea"],
        "keys": [],
        "references": [],
        "indexes": [],
        "values": [f"12.50 {round(AT.timestamp() * 1000)} 2025-03-01"] * 7,
        "sum": [str(20000 * 20001 // 2)],
    }
