"""puppi, PostgreSQL and DuckDB behind one interface, with their values in one form."""

import datetime
import json
import math
import os
import re
import subprocess
import tempfile
import uuid
from decimal import Decimal
from itertools import repeat
from typing import NamedTuple

import duckdb
import psycopg
from psycopg.adapt import Loader

# How far a float, or a decimal beside a float, may be from the judge's: as a share of the value, or outright.
TOLERANCE = 1e-9
# PostgreSQL promises a quotient 16 digits.
QUOTIENT_TOLERANCE = Decimal("1e-16")


class Refused(Exception):
    pass


class Interval(NamedTuple):
    months: int
    days: int
    seconds: Decimal

    def length(self):
        return (self.months * 30 + self.days) * 86400 + self.seconds


def amount(text, pattern):
    found = re.search(pattern, text)
    return Decimal(found[1]) if found else Decimal(0)


def iso_interval(text):
    date, _, time = text.partition("T")
    seconds = amount(time, r"(-?\d+)H") * 3600 + amount(time, r"(-?\d+)M") * 60 + amount(time, r"(-?[\d.]+)S")
    return Interval(int(amount(date, r"(-?\d+)M")), int(amount(date, r"(-?\d+)D")), seconds)


class IntervalLoader(Loader):
    def load(self, data):
        text = bytes(data).decode()
        time = re.search(r"(-?)(\d+):(\d+):([\d.]+)", text)
        seconds = int(time[2]) * 3600 + int(time[3]) * 60 + Decimal(time[4]) if time else Decimal(0)
        months = amount(text, r"(-?\d+) year") * 12 + amount(text, r"(-?\d+) mon")
        return Interval(int(months), int(amount(text, r"(-?\d+) day")), -seconds if time and time[1] else seconds)


def exact_json(text):
    return json.loads(text, parse_float=Decimal)


class Puppi:
    READERS = {
        "integer": int,
        "float": float,
        "decimal": Decimal,
        "boolean": lambda text: text == "true",
        "interval": iso_interval,
        "json": exact_json,
    }

    def __init__(self, dialect, memory="1G"):
        self.dialect, self.folder = dialect, tempfile.TemporaryDirectory()
        self.process = subprocess.Popen(
            [os.environ["PUPPI_ANSWER"]],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            env={**os.environ, "TMPDIR": self.folder.name, "PUPPI_SQL_MEMORY": memory},
        )

    def ask(self, sql, split, store=None):
        request = {"sql": sql, "dialect": self.dialect, "split": split, "store": store}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        response = json.loads(self.process.stdout.readline())
        if "error" in response:
            raise Refused(response["error"])
        return response

    def rows(self, sql, split=True):
        rows = self.ask(sql, split)["rows"]
        return [[cell and self.READERS.get(cell[0], str)(cell[1]) for cell in row] for row in rows]

    def store(self, name, sql):
        self.ask(sql, True, name)

    def close(self):
        self.process.communicate()
        self.folder.cleanup()


class Postgres:
    def __init__(self):
        url, self.name = os.environ["PUPPI_TEST_POSTGRES"], f"sql_{uuid.uuid4().hex}"
        self.server = psycopg.connect(f"{url}/postgres", autocommit=True)
        self.server.execute(f"create database {self.name} template template0 lc_collate 'C' lc_ctype 'C.UTF-8'")
        self.connection = psycopg.connect(f"{url}/{self.name}", autocommit=True, prepare_threshold=None)
        self.connection.execute("set timezone = 'UTC'; set jit = off; set synchronous_commit = off")
        self.connection.adapters.register_loader("interval", IntervalLoader)
        psycopg.types.json.set_json_loads(exact_json, self.connection)

    def rows(self, sql):
        try:
            cursor = self.connection.execute(sql)
            return cursor.fetchall() if cursor.description else []
        except psycopg.Error as error:
            raise Refused(str(error)) from None

    def store(self, name, sql):
        self.rows(f'drop table if exists "{name}"; create table "{name}" as {sql}')

    def close(self):
        self.connection.close()
        self.server.execute(f"drop database {self.name}")


class DuckDb:
    def __init__(self):
        self.connection = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
        self.connection.execute("set timezone = 'UTC'")

    def rows(self, sql):
        try:
            result = self.connection.sql(sql)
            if result is None:
                return []
            readers = [exact_json if str(kind) == "JSON" else None for kind in result.types]
            each = lambda row: [read(cell) if read and cell else cell for read, cell in zip(readers, row, strict=True)]
            return [each(row) for row in result.fetchall()]
        except duckdb.Error as error:
            raise Refused(str(error)) from None

    def rows_as_written(self, sql):
        self.connection.execute("pragma disable_optimizer")
        try:
            return self.rows(sql)
        finally:
            self.connection.execute("pragma enable_optimizer")

    def store(self, name, sql):
        self.rows(f'create or replace table "{name}" as {sql}')

    def close(self):
        self.connection.close()


JUDGES = {"postgres": Postgres, "duckdb": DuckDb}


def is_number(value):
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def number_text(value):
    """Exact for a whole number or an amount. A float or a long fraction has 13 digits."""
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, float) or not Decimal(value).is_finite() or Decimal(value).as_tuple().exponent < -9:
        value = Decimal(f"{value:.12e}")
    text = f"{Decimal(value):f}"
    return "0" if value == 0 else text.rstrip("0").rstrip(".") if "." in text else text


def spelt(value, by_length=False):
    """One spelling for equal values. DuckDB's client gives an interval only as its length."""
    match value:
        case None:
            return "NULL"
        case bool():
            return str(value).lower()
        case int() | float() | Decimal():
            return number_text(value)
        case Interval() if by_length:
            return f"{number_text(value.length())}s"
        case Interval():
            return f"{value.months}mon+{value.days}d+{number_text(value.seconds)}s"
        case datetime.timedelta():
            return f"{number_text(Decimal(value // datetime.timedelta(microseconds=1)) / 10**6)}s"
        case datetime.datetime():
            return spelt(value.replace(tzinfo=None).isoformat() + "Z")
        case datetime.date() | datetime.time():
            return spelt(value.isoformat())
        case list() | tuple():
            return "[" + ",".join(spelt(item, by_length) for item in value) + "]"
        case dict():
            return "{" + ",".join(f"{key}:{spelt(item, by_length)}" for key, item in sorted(value.items())) + "}"
    text = re.sub(r"^(.*\d\d:\d\d:\d\d\.\d*?)0+(Z?)$", r"\1\2", str(value))
    # puppi stores a date plus whole days as a date, and PostgreSQL as that day's midnight.
    text = re.sub(r"^(\d{4}-\d\d-\d\d)T00:00:00Z$", r"\1", text)
    return json.dumps(text, ensure_ascii=False) if not text or text != text.strip() or not text.isprintable() else text


def is_same(ours, theirs, divides):
    if is_number(ours) and is_number(theirs):
        if not isinstance(ours, float) and not isinstance(theirs, float):
            is_near = (
                divides and isinstance(ours, Decimal) and abs(ours - theirs) <= min(abs(ours) * QUOTIENT_TOLERANCE, 1)
            )
            return ours == theirs or is_near or number_text(ours) == number_text(theirs)
        both_nan = math.isnan(ours) and math.isnan(theirs)
        return both_nan or math.isclose(ours, theirs, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
    return spelt(ours, True) == spelt(theirs, True)


def are_same_rows(ours, theirs, divides=False):
    """In any order."""
    left = list(theirs)
    for row in ours:
        same = (other for other in left if len(row) == len(other) and all(map(is_same, row, other, repeat(divides))))
        if (found := next(same, None)) is None:
            return False
        left = [other for other in left if other is not found]
    return not left
