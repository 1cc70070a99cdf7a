"""A scratch project, and the means to type commands in it. `PUPPI` names the binary."""

import json
import os
import socket
import subprocess
import sys
import textwrap
import time
import urllib.error
import urllib.parse
import urllib.request
import uuid
from pathlib import Path

import psycopg
import pytest

REPOSITORY = Path(__file__).parents[2]
PUPPI = os.environ["PUPPI"]


class Project:
    def __init__(self, folder):
        self.folder = folder
        # No test here needs Node, unless it says so.
        self.variables = {
            "PUPPI_PYTHON": os.environ.get("PUPPI_PYTHON", sys.executable),
            "PUPPI_NODE": "no-node",
            "PUPPI_USER": "tester",
        }
        self.variables["RUNTIME__DLTHUB_TELEMETRY"] = "false"
        self.put("puppi.yml", "name: scratch\n")

    def put(self, file, text):
        (self.folder / file).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / file).write_text(textwrap.dedent(text))

    def code(self, text):
        self.put("src/pipeline.py", "from puppi import destination, env, model, source\n" + textwrap.dedent(text))

    def edit(self, file, old, new):
        text = (self.folder / file).read_text()
        assert old in text
        (self.folder / file).write_text(text.replace(old, new))

    def environment(self):
        return {name: value for name, value in (os.environ | self.variables).items() if value is not None}

    def cli(self, *words, code=0):
        done = subprocess.run([PUPPI, *words], cwd=self.folder, env=self.environment(), capture_output=True, text=True)
        if done.returncode != code:
            errors = [line for line in done.stdout.splitlines() if '"error": "' in line]
            pytest.fail(
                "\n".join([f"it exited with {done.returncode}", done.stderr, *(errors or [done.stdout[:2000]])])
            )
        return done

    def said(self, *words, code=0):
        done = self.cli(*words, code=code)
        return done.stderr + done.stdout

    def json(self, *words, code=0):
        return json.loads(self.cli(*words, "--json", code=code).stdout)

    def run(self, *words, code=0):
        """Each asset's last attempt."""
        return {own["asset"]: own for own in self.json("run", *words, code=code)["attempts"]}

    def statuses(self, *words, code=0):
        return {key: own["status"] for key, own in self.run(*words, code=code).items()}

    def rows(self, table):
        return self.json("query", f'select * from "{table}"')

    def stale(self):
        return {own["key"] for own in self.json("assets") if own["staleness"] == "stale"}


class Server:
    """`puppi serve` with both ports, on loopback."""

    def __init__(self, project, *words, tls=None):
        command = [PUPPI, "serve", "--port", "0", "--sql-port", "0", "--json", *words]
        self.process = subprocess.Popen(command, cwd=project.folder, env=project.environment(), stdout=subprocess.PIPE)
        said = json.loads(self.process.stdout.readline())
        self.url, self.port = said["url"], urllib.parse.urlsplit(said["sql"]).port
        self.token = said["link"].partition("#token=")[2]
        self.opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
        )

    def address(self, token=None, database="prod"):
        return f"postgresql://anybody:{token or self.token}@127.0.0.1:{self.port}/{database}"

    def connect(self, token=None, database="prod", **options):
        return psycopg.connect(self.address(token, database), **{"autocommit": True} | options)

    def ask(self, path, token, body=None):
        """The status and the text of the answer. With a body, it is a POST."""
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
        data = None if body is None else json.dumps(body).encode()
        try:
            answer = self.opener.open(urllib.request.Request(self.url + path, data, headers))
        except urllib.error.HTTPError as refusal:
            answer = refusal
        with answer:
            return answer.status, answer.read().decode()

    def stop(self):
        self.process.terminate()
        self.process.communicate(timeout=60)


@pytest.fixture
def serve():
    started = []
    yield lambda *words, **options: started.append(Server(*words, **options)) or started[-1]
    for server in started:
        server.stop()


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "puppi é")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def eventually(holds, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := holds()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return found


def shared(project):
    """The settings that put its catalog in PostgreSQL and its data on S3."""
    name, server = f"port_{uuid.uuid4().hex}", os.environ["PUPPI_TEST_POSTGRES"]
    subprocess.run(["psql", f"{server}/postgres", "-qc", f"create database {name}"], check=True)
    project.variables["CATALOG"] = f"{server}/{name}"
    return f"catalog: {{ env: CATALOG }}\nstorage: s3://{os.environ['PUPPI_TEST_BUCKET']}/{name}"
