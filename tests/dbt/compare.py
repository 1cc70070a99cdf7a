"""Builds `project` with dbt and with puppi, run after run, and compares every table and every test.

It runs in the environment that has dbt. $PUPPI is the binary.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import duckdb

STARTED = datetime.now(UTC).replace(tzinfo=None)
THIS_MONTH = STARTED.replace(day=1, hour=0, minute=0, second=0, microsecond=0)
BEGIN = (THIS_MONTH - timedelta(days=40)).replace(day=1)
ENVIRONMENT = {
    **os.environ,
    "DO_NOT_TRACK": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "FERRY_LINE": "west",
    "TZ": "UTC",
}

OLD_SALES = [f"1,7,2,paid,{BEGIN}", f"2,12,1,open,{BEGIN + timedelta(days=3)}"]
# Each has its sales, its crew, its vars and its flags.
RUNS = [
    (["3,7,3,paid", "4,100,1,open"], ["1,a,cook,2024-01-01", "2,a,mate,2024-01-01", "3,b,,2024-01-01"], {}, []),
    (["3,7,5,open", "4,100,2,paid", "5,7,1,paid"], ["1,a,chef,2024-02-01", "3,b,pilot,2024-01-01"], {}, []),
    (
        ["3,7,1,paid", "5,7,1,void", "6,12,2,paid"],
        ["1,a,chef,2024-03-01", "2,a,mate,2024-04-01", "4,b,cook,2024-03-01"],
        {"wide": True, "season": "high"},
        ["--target", "night"],
    ),
    (
        ["6,12,4,paid", "7,7,1,open", "8,100,2,paid"],
        ["1,a,,2024-02-15", "4,b,cook,2024-03-01"],
        {"wide": True},
        ["--full-refresh"],
    ),
]
STATUSES = {
    "success": "success",
    "skipped": "success",
    "failed_by_check": "success",
    "failed": "error",
    "blocked": "skipped",
}


def call(folder, *command):
    return subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True, check=False)


def comparable(value):
    if isinstance(value, datetime) and STARTED <= value < STARTED + timedelta(hours=1):
        return "the time of a run"
    return round(float(value), 9) if isinstance(value, Decimal | float) else value


def rows(result):
    """A version that has the time of its run has an id made from that time."""
    names = [column[0] for column in result.description]
    table = [dict(zip(names, map(comparable, row), strict=True)) for row in result.fetchall()]
    for row in table:
        if row.get("dbt_updated_at") == "the time of a run":
            row["dbt_scd_id"] = None
    return Counter(tuple(row.items()) for row in table)


def checks_of(attempt, folder):
    if attempt["status"] != "skipped":
        return attempt["checks"]
    asset = json.loads(call(folder, os.environ["PUPPI"], "assets", attempt["asset"], "--json").stdout)
    return asset["materializations"][0]["checks"]


def differences(theirs, ours, arguments):
    dbt = call(theirs, Path(sys.executable).with_name("dbt"), "build", "--profiles-dir", ".", *arguments)
    assert "Done." in dbt.stdout, dbt.stdout
    run = call(ours, os.environ["PUPPI"], "run", "--json", *arguments)
    assert '"attempts"' in run.stdout, run.stdout + run.stderr
    attempts = {attempt["asset"]: attempt for attempt in json.loads(run.stdout)["attempts"]}
    checks = {check["name"]: check for attempt in attempts.values() for check in checks_of(attempt, ours)}
    nodes = json.loads((theirs / "target/manifest.json").read_text())["nodes"]
    unit_tests = json.loads(call(ours, os.environ["PUPPI"], "test", "--json", *arguments[:2]).stdout)
    results = json.loads((theirs / "target/run_results.json").read_text())["results"]
    assert len(results) > 35 and len(unit_tests) == 2

    with duckdb.connect(theirs / "ferry.duckdb") as database:
        database.execute(f"set file_search_path = '{theirs}'")
        for result in results:
            kind, name, expected = (
                result["unique_id"].split(".")[0],
                result["unique_id"].split(".")[-1],
                result["status"],
            )
            node = nodes.get(result["unique_id"])
            if kind == "unit_test":
                [own] = [test for test in unit_tests if test["name"] == name]
                got = "pass" if own["passed"] else own
            elif kind == "test" and node["name"] not in checks:
                name, got = node["name"], "skipped"
            elif kind == "test":
                name = node["name"]
                both = [checks[name], *([checks[f"{name}.warn"]] if f"{name}.warn" in checks else [])]
                failed = [check["severity"] for check in both if check["result"] != "pass"]
                got = {"block": "fail", "warn": "warn"}[failed[0]] if failed else "pass"
            elif kind == "operation":
                continue
            else:
                name = node["name"] + (f"_v{node['version']}" if node.get("version") else "")
                attempt = attempts[name]
                got = STATUSES[attempt["status"]]
                if got == expected == "success":
                    write = ["--id", str(attempt["materialization"])] if attempt["status"] == "failed_by_check" else []
                    files = call(ours, os.environ["PUPPI"], "files", name, *write).stdout.split()
                    expected = rows(database.execute(f"select * from {node['relation_name']}"))
                    got = rows(database.execute("select * from read_parquet(?, union_by_name = true)", [files]))
                    expected, got = expected - got, got - expected
                elif got != expected:
                    got, expected = (got, attempt["error"]), (expected, result["message"])
            if got != expected:
                yield f"{name}\n  dbt:   {expected}\n  puppi: {got}"


def main():
    with tempfile.TemporaryDirectory() as scratch:
        theirs, ours = (shutil.copytree(Path(__file__).with_name("project"), Path(scratch, name)) for name in "ab")
        shutil.copytree(theirs / "packages", theirs / "dbt_packages")
        found = []
        for number, (sales, crew, variables, flags) in enumerate(RUNS, 1):
            files = {
                "sales": ["id,route,seats,status,at_time", *OLD_SALES, *(f"{row},{THIS_MONTH}" for row in sales)],
                "crew": ["id,ship,post,changed_at", *(f"{row} 00:00:00" for row in crew)],
            }
            for folder in (theirs, ours):
                (folder / "data").mkdir(exist_ok=True)
                for name, lines in files.items():
                    (folder / "data" / f"{name}.csv").write_text("\n".join(lines) + "\n")
            arguments = ["--vars", json.dumps({"begin": str(BEGIN.date()), **variables}), *flags]
            # dbt's unit test of an incremental model needs its table.
            if number == 1:
                select = [
                    "--select",
                    "+appended",
                    "routes",
                    "--exclude-resource-type",
                    "unit_test",
                    "--indirect-selection",
                    "empty",
                ]
                call(theirs, Path(sys.executable).with_name("dbt"), "build", "--profiles-dir", ".", *select, *arguments)
                call(ours, os.environ["PUPPI"], "run", "--select", "+appended", *arguments)
            found += [f"run {number}: {difference}" for difference in differences(theirs, ours, arguments)]
    print("\n".join(found) or f"dbt and puppi agree in all {len(RUNS)} runs")
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
