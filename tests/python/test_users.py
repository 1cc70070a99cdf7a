"""Tokens and roles, on both ports."""

import json
import re
import ssl
import subprocess

import psycopg
import pytest
from conftest import REPOSITORY
from prometheus_client.parser import text_string_to_metric_families

ROLES = ["viewer", "operator", "admin"]
# Values that were never published: in a held write, in a row set aside, and in a log and an error.
HIDDEN = ["held-value", "aside-value", "logged-value", "raised-value"]

ROUTES = {
    "viewer": """GET /project, GET /graph, GET /schedules, GET /assets, GET /assets/KEY, GET /quarantine, GET /preview/KEY,
        GET /delivered/KEY, GET /profile/KEY, GET /contract/KEY, GET /lineage/KEY, POST /query, GET /runs, GET /runs/ID,
        GET /deployments, GET /deployments/ID, GET /environments""",
    "operator": """GET /working-tree, GET /quarantine/KEY, GET /schema/KEY, GET /diff/KEY, GET /suggest/KEY, POST /check, POST /test,
        POST /release/KEY, POST /reject/KEY, POST /replay/KEY, POST /rollback/KEY, POST /runs, GET /runs/ID/logs,
        POST /runs/ID/cancel, GET /deployments/ID/forecast, GET /environments/NAME/review""",
    "admin": """POST /deployments/ID/activate, POST /environments, POST /environments/NAME/refresh, POST /environments/NAME/delete,
        POST /environments/NAME/promote, POST /promotion/undo, POST /review""",
}


@pytest.fixture
def tokens(project):
    project.code("""
        import pathlib

        source(key="order", file="orders.csv", schema={"id": "integer"})
        source(key="item", file="items.csv", schema={"id": "integer"}, set_aside={"max_rows": 1})

        @source(key="feed")
        def feed(ctx):
            logged, raised = pathlib.Path("feed.txt").read_text().split()
            print(logged)
            raise ValueError(raised)
    """)
    project.put("feed.txt", "logged-value raised-value")
    project.put("items.csv", "id\n1\naside-value\n")
    for rows in ("1\n2", "1\nheld-value"):
        project.put("orders.csv", f"id\n{rows}\n")
        project.run(code=1)
    project.cli("env", "create", "dev")
    return {role: project.cli("token", "create", f"{role}-user", "--role", role).stdout.strip() for role in ROLES}


def test_every_route_for_every_role(project, tokens, serve):
    server = serve(project)
    needs = {route.strip(): role for role, routes in ROUTES.items() for route in routes.split(",")}
    documented = re.findall(
        r"^\| `(\w+ /\S+)` \| (\w+) \|", (REPOSITORY / "docs/reference/routes.md").read_text(), re.M
    )
    assert needs == dict(documented)
    seen = dict.fromkeys(ROLES, "")
    for route, needed in needs.items():
        method, path = route.split()
        path = path.replace("ID", "r2" if "/runs" in path else "d1").replace("NAME", "dev")
        # A body that no route takes, so that nothing changes.
        body = {"unknown": 1} if method == "POST" else None
        for own in {"/api/v1" + path.replace("KEY", key) for key in ("order", "item", "feed")}:
            assert [server.ask(own, token, body)[0] for token in (None, "wrong")] == [401, 401], own
            for role, token in tokens.items():
                status, text = server.ask(own, token, body)
                assert status < 500 and (status == 403) == (ROLES.index(role) < ROLES.index(needed)), (role, own, text)
                seen[role] += text
    assert [value for value in HIDDEN if value in seen["viewer"]] == []
    assert [value for value in HIDDEN if value in seen["operator"]] == HIDDEN


def test_a_viewer_reads_only_what_was_published(project, tokens, serve):
    server = serve(project)
    held = project.json("assets", "order")["held"]
    for route in ("preview", "profile"):
        asked = [server.ask(f"/api/v1/{route}/order?materialization={held}", tokens[role])[0] for role in ROLES]
        assert asked == [403, 200, 200]
    with server.connect(tokens["viewer"]) as viewer, server.connect(tokens["operator"]) as operator:
        assert viewer.execute('select count(*), current_user from "order"').fetchall() == [(2, "viewer-user")]
        for table in ("order@held", f"order@{held}", "item@rejected"):
            query = f'select * from "{table}"'
            assert "-value" in str(operator.execute(query).fetchall())
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                viewer.execute(query)
            assert server.ask("/api/v1/query", tokens["viewer"], {"sql": query})[0] == 403
        for table in ("checks", "assets", "runs"):
            assert "-value" not in str(viewer.execute(f"select * from puppi.{table}").fetchall())
        details = "select count(detail) from puppi.checks where state = 'held'"
        assert [own.execute(details).fetchone() for own in (viewer, operator)] == [(0,), (1,)]


def test_history_names_the_user_and_an_operator_deploys_nothing(project, tokens, serve):
    server = serve(project)
    assert server.ask("/api/v1/reject/order", tokens["operator"], {})[0] == 200
    assert "operator-user" in json.dumps(project.json("assets", "order")["history"])
    project.put("models/new.sql", "select 1 as n")
    server.ask("/api/v1/runs", tokens["operator"], {"selectors": ["item"]})
    assert len(project.json("deployments")) == 1


def test_a_token_is_stored_hashed_and_ends_when_it_is_revoked(project, tokens, serve):
    server, token = serve(project), tokens["viewer"]
    assert not any(token.encode() in file.read_bytes() for file in project.folder.rglob("*") if file.is_file())
    assert token not in project.said("token", "list") and "viewer-user" in project.said("token", "list")
    assert "viewer-user" in project.said("token", "create", "viewer-user", code=1)
    with server.connect(token) as client:
        client.execute("select 1")
        project.cli("token", "revoke", "viewer-user")
        with pytest.raises(psycopg.OperationalError, match="revoked"):
            client.execute("select 1")
    assert server.ask("/api/v1/assets", token)[0] == 401
    for password in (token, "wrong"):
        with pytest.raises(psycopg.OperationalError, match="authentication failed"):
            server.connect(password)


def test_one_certificate_serves_both_ports(project, serve):
    project.put("models/one.sql", "select 1 as n")
    project.run()
    certificate, key = project.folder / "own.crt", project.folder / "own.key"
    make = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-days",
        "1",
        "-subj",
        "/CN=test",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
    ]
    subprocess.run([*make, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    server = serve(
        project, "--tls-cert", certificate, "--tls-key", key, tls=ssl.create_default_context(cafile=certificate)
    )
    assert server.url.startswith("https://") and server.ask("/api/v1/assets", server.token)[0] == 200
    with server.connect(sslmode="verify-full", sslrootcert=certificate) as client:
        assert client.execute("select n from one").fetchall() == [(1,)]
    with pytest.raises(psycopg.OperationalError, match="TLS"):
        server.connect(sslmode="disable")
    assert "own.crt" in project.said(
        "serve", "--port", "0", "--tls-cert", certificate, "--tls-key", certificate, code=2
    )


def test_prometheus_reads_the_metrics(project, tokens, serve):
    server = serve(project)
    assert server.ask("/metrics", None)[0] == 401
    families = text_string_to_metric_families(server.ask("/metrics", tokens["viewer"])[1])
    found = {
        (own.name, own.labels.get("asset") or own.labels["status"]): own.value
        for family in families
        for own in family.samples
    }
    assert found["puppi_runs_total", "failed"] == 2 and found["puppi_runs_total", "success"] == 0
    assert (
        found["puppi_held_writes", "order"]
        == found["puppi_set_aside_rows", "item"]
        == found["puppi_failed", "feed"]
        == 1
    )
    assert found["puppi_latest_age_seconds", "order"] > 0 and ("puppi_latest_age_seconds", "feed") not in found
