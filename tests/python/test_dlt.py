"""dlt's sources, incremental through puppi's cursor."""

import getpass
import http.server
import json
import subprocess
import threading
from datetime import datetime
from urllib.parse import parse_qs, urlparse

import pymysql
import pytest
from conftest import eventually, free_port


@pytest.fixture
def api():
    class Tickets(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked = {name: values[0] for name, values in parse_qs(urlparse(self.path).query).items()}
            server.asked.append(asked["since"])
            new = [
                own
                for own in server.tickets
                if datetime.fromisoformat(own["updated_at"]) >= datetime.fromisoformat(asked["since"])
            ]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"tickets": new[int(asked["page"]) * 2 :][:2]}).encode())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Tickets) as server:
        server.asked, server.tickets = [], []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def mariadb(tmp_path):
    port, folder = free_port(), tmp_path / "mariadb"
    folder.mkdir()
    options = [f"--datadir={folder}", f"--port={port}", f"--socket={folder}/socket", f"--user={getpass.getuser()}"]
    server = subprocess.Popen(
        ["mariadbd", "--no-defaults", "--bind-address=127.0.0.1", "--skip-grant-tables", *options],
        stderr=subprocess.DEVNULL,
    )

    def connect():
        try:
            return pymysql.connect(host="127.0.0.1", port=port, user="root", autocommit=True)
        except pymysql.OperationalError:
            return None

    try:
        yield eventually(connect).cursor(), port
    finally:
        server.kill()
        server.wait()


@pytest.mark.parametrize("key", ['primary_key="id",', ""])
def test_the_rest_api_source_asks_only_for_what_is_new(project, api, key):
    project.code(f"""
        from dlt.sources.rest_api import rest_api_resources

        [tickets] = rest_api_resources({{
            "client": {{"base_url": "http://127.0.0.1:{api.server_port}", "paginator": {{"type": "page_number", "total_path": None}}}},
            "resources": [{{"name": "tickets", "endpoint": {{
                "data_selector": "tickets",
                "params": {{"since": "{{incremental.start_value}}"}},
                "incremental": {{"cursor_path": "updated_at", "initial_value": "2020-01-01T00:00:00Z"}},
            }}}}],
        }})
        source(key="ticket", run=tickets, mode="incremental", cursor="updated_at", {key} schema={{"id": "integer", "updated_at": "timestamp"}})
    """)
    api.tickets += [{"id": n, "updated_at": f"2025-03-0{n}T10:00:00Z"} for n in (1, 2, 3)]
    project.run()
    # As text, both of these come before the cursor.
    api.tickets += [
        {"id": 4, "updated_at": "2025-03-03T10:00:00.5Z"},
        {"id": 5, "updated_at": "2025-03-03T06:00:00-05:00"},
    ]
    project.run()
    project.run()
    assert sorted(row["id"] for row in project.rows("ticket")) == [1, 2, 3, 4, 5]
    assert list(dict.fromkeys(api.asked)) == ["2020-01-01T00:00:00Z", "2025-03-03T10:00:00Z", "2025-03-03T11:00:00Z"]
    api.tickets.append({"id": "six", "updated_at": "2025-04-01T00:00:00Z"})
    assert project.statuses(code=1) == {"ticket": "failed_by_check"}
    api.tickets[-1]["id"] = 6
    project.run()
    assert len(project.rows("ticket")) == 6


@pytest.mark.parametrize("backend", ["sqlalchemy", "pyarrow"])
def test_the_sql_source_reads_mariadb_from_the_cursor(project, mariadb, backend):
    database, port = mariadb
    for statement in [
        "create database shop",
        "create table shop.orders (id int primary key, total decimal(8, 2), updated_at datetime(6))",
        "insert into shop.orders values (1, 10.5, '2025-03-01'), (2, 20, '2025-03-02 00:00:00.25')",
    ]:
        database.execute(statement)
    project.put(".env", f"SHOP_DB=mysql+pymysql://root@127.0.0.1:{port}/shop\n")
    project.code(f"""
        import dlt
        from dlt.sources.sql_database import sql_table

        @source(key="order", mode="incremental", cursor="updated_at", primary_key="id",
                schema={{"id": "integer", "total": "decimal", "updated_at": "timestamp"}})
        def orders(ctx):
            return sql_table(ctx.env("SHOP_DB"), "orders", incremental=dlt.sources.incremental("updated_at"), backend="{backend}")
    """)
    project.run()
    # A change that leaves its time alone shows that the old rows are not read again.
    database.execute("update shop.orders set total = 0 where id = 1")
    database.execute("update shop.orders set total = 25, updated_at = '2025-03-03' where id = 2")
    database.execute("insert into shop.orders values (3, 30, '2025-03-02 00:00:00.25')")
    project.run()
    assert sorted((row["id"], float(row["total"])) for row in project.rows("order")) == [(1, 10.5), (2, 25), (3, 30)]
