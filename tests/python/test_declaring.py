"""Declarations, the modules that a deployment keeps, and what an edit makes stale."""

import json
import re
import shutil
import subprocess
import sys
import venv

import pytest
from conftest import PUPPI, REPOSITORY

SDK = REPOSITORY / "crates/puppi-runtime/sdk/python"


def test_a_new_project_runs_and_so_does_one_that_is_started_from_a_file(project):
    (project.folder / "puppi.yml").unlink()
    project.put("in.csv", "id,name\n1,NA\n2,\n")
    project.cli("init", "one", "--language", "python")
    project.cli("init", "two", "--language", "python", "--from", "in.csv")
    project.folder /= "one"
    assert project.statuses() == {"raw/order": "success", "mart/revenue": "success"}
    assert project.rows("mart/revenue")[0] == {"customer": "north", "orders": 2, "revenue": 19.75}
    project.folder = project.folder.with_name("two")
    assert project.run()["raw/in"]["rows"] == 2
    assert "checks={\n" in project.said("suggest", "raw/in")


def test_the_three_languages_are_one_graph(project):
    project.variables["PUPPI_NODE"] = None
    project.code("""
        first = source(key="py/first", run=lambda ctx: [{"v": 1}])

        @model(key="py/last")
        def last(ctx):
            \"""Adds the two.\"""
            return [{"v": ctx.input("ts/third").rows()[0]["v"] + ctx.input(first).rows()[0]["v"]}]

        destination(key="out", from_=last, file={"path": "out.csv", "escape_formulas": False})
    """)
    project.put("models/second.sql", 'select v + 1 as v from "py/first"')
    project.put(
        "src/pipeline.ts",
        'import { model } from "@puppi/sdk"; model({ key: "ts/third", run: (ctx) => ctx.input("second").rows() });',
    )
    project.run()
    assert (project.folder / "out.csv").read_text() == "v\n3\n"
    assert project.json("assets", "py/last")["description"] == "Adds the two."
    for gone in ["src/pipeline.ts", "puppi.yml"]:
        (project.folder / gone).unlink()
    project.put("puppi.config.ts", "export default {};")
    project.code('source(key="only", sql="select 1 as v")')
    project.cli("deploy")
    assert project.statuses() == {"only": "success"}


def test_ctx_has_the_cursor_the_partition_and_latest(project):
    project.code("""
        from datetime import timedelta

        @source(key="a", mode="incremental", cursor="n", primary_key="n", set_aside={"max_rows": 1}, schema={"n": "integer", "had": "integer"})
        def a(ctx):
            yield {"n": (ctx.cursor_from or 0) + 1, "had": len(ctx.latest.rows()) if ctx.latest else 0}

        @source(key="days", partition={"by": "day", "column": "at", "start": "2025-01-01", "end": "2025-01-02", "timezone": "Europe/Paris"})
        def days(ctx):
            assert ctx.partition.to - ctx.partition.from_ == timedelta(days=1)
            yield {"at": ctx.partition.from_, "name": ctx.partition.name}

        model(key="sql", sql=lambda ctx: f"select count(*) as n from {ctx.input(a)}",
              checks={"rules": {"some_rows": {"sql": lambda ctx: f"select * from {ctx.output} where n = 0"}}})
    """)
    project.run()
    project.run()
    assert project.rows("a") == [{"n": 1, "had": 0}, {"n": 2, "had": 1}]
    assert project.rows("days")[1] == {"at": "2025-01-01T23:00:00Z", "name": "2025-01-02"}
    assert project.rows("sql") == [{"n": 2}]


def test_a_custom_check_holds_a_write_and_one_that_throws_fails_the_attempt(project):
    project.code("""
        for key, run in {"held": lambda ctx: {"result": "fail", "detail": f"{len(ctx.rows)} row"}, "throws": lambda ctx: 1 / 0, "bare": lambda ctx: True}.items():
            source(key=key, run=lambda ctx: [{"v": 1}], checks={"custom": {"my_check": {"run": run}}})
    """)
    assert project.statuses(code=1) == {"held": "failed_by_check", "throws": "failed", "bare": "failed"}
    assert re.search("my_check.*1 row", project.said("assets", "held"), re.S)


@pytest.mark.parametrize(
    "start",
    ["@dataclasses.dataclass\nclass Order:", "class Order(typing.TypedDict):", "class Order(pydantic.BaseModel):"],
)
def test_a_class_is_a_schema(project, start):
    project.put(
        "src/shapes.py",
        f"""from __future__ import annotations
import dataclasses, datetime, decimal, typing, uuid, pydantic
{start}
    id: uuid.UUID
    n: typing.Annotated[int, "a count"]
    share: float | int
    price: typing.Optional[decimal.Decimal]
    at: datetime.datetime
    day: datetime.date
    state: typing.Literal["new", "paid"]
    tags: list[str] | None
""",
    )
    project.code('from shapes import Order\nsource(key="a", schema=Order, run=lambda ctx: [])')
    project.run()
    declared = project.json("assets", "a")["schema"]
    assert (
        " ".join(own["type"] + "?" * own.get("nullable", False) for own in declared)
        == "string integer float decimal? timestamp date string json?"
    )


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (
            'source(key="a", sql="select 1", primery_key="v")',
            ['unknown option "primery_key"', 'did you mean "primary_key"', "src/pipeline.py:2"],
        ),
        ('source(key="a", sql="select 1", set_aside={"max_share": 7})', ["set_aside.max_share: expected"]),
        ('source(key="a")', ["give exactly one of `run`"]),
        ('model(key="a", run=lambda ctx: ctx.input("b"))', ['"b"', "src/pipeline.py:2"]),
        ("def broken(:", ["SyntaxError", 'File "src/pipeline.py", line 2']),
        ("import sklearn", ["No module named 'sklearn'", "pip install scikit-learn", 'File "src/pipeline.py", line 2']),
    ],
)
def test_a_project_that_does_not_load_is_refused_with_its_place(project, code, words):
    project.code(code)
    said = project.said("deploy", code=2)
    assert [word for word in words if word not in said] == [], said


def test_an_edit_makes_stale_the_assets_that_reach_it_and_no_others(project):
    project.put("src/lib/rates.py", "from .base import BASE\n\ndef rate():\n    return BASE + 1\n")
    project.put("src/lib/base.py", "BASE = 1\n")
    project.put("src/late.py", "TABLE = {}\nTABLE['k'] = 1\n")
    project.put("src/more.py", "from puppi import model\nmodel(key='more', run=lambda ctx: ctx.input('raw'))\n")
    project.code("""
        import more
        from lib.rates import rate
        LIMITS = []
        LIMITS.append(10)
        raw = source(key="raw", run=lambda ctx: [{"v": 1}])

        @model(key="rated", description="one")
        def rated(ctx):
            return [{"v": row["v"] * rate()} for row in ctx.input(raw).rows()]

        @model(key="lazy")
        def lazy(ctx):
            import late
            return [{"v": late.TABLE["k"]} for _ in ctx.input(raw)]

        @model(key="limited")
        def limited(ctx):
            return ctx.input(raw).rows()[: LIMITS[0]]
    """)
    project.run()
    for file, old, new, stale in [
        ("src/lib/base.py", "1", "2", {"rated"}),
        ("src/late.py", "= 1", "= 2", {"lazy"}),
        ("src/pipeline.py", "append(10)", "append(20)", {"limited"}),
        ("src/pipeline.py", "* rate()", "+ rate()", {"rated"}),
        ("src/more.py", "ctx.input('raw')", "ctx.input('raw').rows()", {"more"}),
        ("src/pipeline.py", '"one")', '"two")  # A comment.', set()),
    ]:
        project.edit(file, old, new)
        project.cli("deploy")
        assert project.stale() == stale, new
        assert {key for key, status in project.statuses().items() if status != "skipped"} == stale | {"raw"}
    shutil.rmtree(project.folder / "src")
    project.run("--force")
    assert (project.rows("rated"), project.rows("lazy")) == ([{"v": 4}], [{"v": 2}])


def test_no_run_skips_code_whose_file_variable_or_clock_has_changed(project):
    project.put("n.txt", "1")
    project.put("n.csv", "v\n1\n")
    project.code("""
        import datetime, os, pathlib
        import polars as pl
        source(key="raw", run=lambda ctx: [{"v": 1}])
        model(key="file", deps=["raw"], run=lambda ctx: [{"v": (pathlib.Path(__file__).parent.parent / "n.txt").read_text()}])
        model(key="exists", deps=["raw"], run=lambda ctx: [{"v": os.path.exists("flag")}])
        model(key="variable", deps=["raw"], run=lambda ctx: [{"v": os.getenv("RATE")}])
        model(key="clock", deps=["raw"], run=lambda ctx: [{"v": datetime.datetime.now()}])
        model(key="native", deps=["raw"], run=lambda ctx: pl.read_csv("n.csv"))
        model(key="pure", run=lambda ctx: ctx.input("raw").to_polars().select(pl.col("v") + 1))
    """)
    built = lambda: (
        {key for key, status in project.statuses().items() if status != "skipped"} - {"raw", "clock", "native"}
    )
    project.run()
    assert [key for key, status in sorted(project.statuses().items()) if status == "skipped"] == [
        "exists",
        "file",
        "pure",
        "variable",
    ]
    project.put("n.txt", "2")
    project.put("flag", "")
    assert built() == {"file", "exists"}
    project.variables["RATE"] = "2"
    assert built() == {"variable"}


def test_no_run_skips_code_whose_package_reads_the_clock(project):
    project.put("../packages/stamps.py", "import datetime\ndef stamp(): return datetime.datetime.now(datetime.UTC)\n")
    project.put("../packages/outer.py", "import stamps\ndef value(): return stamps.stamp()\n")
    project.put("../packages/days.py", "import time\ndef value(): return time.strftime('%F')\n")
    project.put("../packages/plain.py", "import random\ndef value(): return 1\n")
    project.variables["PYTHONPATH"] = str(project.folder.parent / "packages")
    project.code("""
        import time
        import days
        import outer
        import plain
        source(key="raw", run=lambda ctx: [{"v": 1}])
        model(key="stamped", deps=["raw"], run=lambda ctx: [{"v": outer.value()}])
        model(key="dated", deps=["raw"], run=lambda ctx: [{"v": days.value()}])
        model(key="own", deps=["raw"], run=lambda ctx: [{"v": time.strftime("%F")}])
        model(key="pure", deps=["raw"], run=lambda ctx: [{"v": plain.value()}])
    """)
    project.run()
    assert [key for key, status in project.statuses().items() if status == "skipped"] == ["pure"]


def test_a_package_is_imported_once_in_a_run_and_a_change_to_it_is_noticed(project):
    project.put("../packages/heavy.py", "open('imports', 'a').write('x')\nN = 1\n")
    project.variables["PYTHONPATH"] = str(project.folder.parent / "packages")
    project.code("""
        import heavy
        source(key="raw", sql="select 1 as v")
        for n in range(6):
            model(key=f"m{n}", deps=["raw"], run=lambda ctx: [{"v": heavy.N}])
    """)
    project.cli("deploy")
    (project.folder / "imports").unlink()
    project.run()
    assert (project.folder / "imports").read_text() == "x"
    project.edit("../packages/heavy.py", "N = 1", "N = 22")
    project.run()
    assert project.rows("m5") == [{"v": 22}]


def test_a_package_finds_what_the_code_set_before_importing_it(project):
    project.code("""
        import os
        os.environ["POLARS_MAX_THREADS"] = "7"
        import polars
        source(key="a", run=lambda ctx: [{"threads": polars.thread_pool_size()}])
    """)
    project.run()
    assert project.rows("a") == [{"threads": 7}]


def test_a_module_that_git_ignores_is_not_stored_and_its_secrets_are_masked(project):
    project.put(".gitignore", "keys.py\n")
    project.put("src/keys.py", 'API_KEY: str = "hunter2-hunter2"\n')
    project.code('import keys\nsource(key="a", run=lambda ctx: print("key", keys.API_KEY))')
    assert "key ***" in project.said("run")
    assert subprocess.run(["grep", "-r", "hunter2", ".puppi"], cwd=project.folder).returncode == 1


def test_the_interpreter_is_the_projects_and_what_is_missing_is_named(project):
    project.code("""
        import sys
        source(key="a", run=lambda ctx: [{"prefix": sys.prefix}])
        model(key="b", run=lambda ctx: ctx.input("a").to_polars())
    """)
    project.variables |= {"PUPPI_PYTHON": "no-such-python", "VIRTUAL_ENV": None}
    assert "`no-such-python` was not found" in (said := project.said("deploy", code=2)) and "3.10" in said
    project.variables["PUPPI_PYTHON"] = None
    venv.create(project.folder / ".venv")
    assert "-m pip install polars" in project.run(code=1)["b"]["error"]
    assert project.rows("a") == [{"prefix": str(project.folder / ".venv")}]


def test_a_project_with_no_python_starts_none(project):
    project.variables["PUPPI_PYTHON"] = "no-such-python"
    project.put("models/a.sql", "select 1 as v")
    assert project.statuses() == {"a": "success"}


def test_a_notebook_reads_latest_in_any_environment(project, monkeypatch):
    monkeypatch.syspath_prepend(SDK)
    monkeypatch.setenv("PATH", PUPPI.rpartition("/")[0])
    import puppi

    project.code('source(key="mart/a", run=lambda ctx: [{"v": 1, "j": {"k": 1}}])')
    project.run()
    project.cli("env", "create", "dev")
    project.edit("src/pipeline.py", '"v": 1', '"v": 2')
    project.cli("deploy", "--env", "dev")
    project.run("mart/a", "--env", "dev")
    assert puppi.open(project.folder).table("mart/a").to_polars().rows() == [(1, '{"k":1}')]
    assert puppi.open(project.folder, env="dev").query("select * from mart.a").rows() == [{"v": 2, "j": {"k": 1}}]
    assert puppi.open(project.folder).query("select 1 as n").to_pandas()["n"].tolist() == [1]
    with pytest.raises(puppi.PuppiError, match='did you mean "mart/a"'):
        puppi.open(project.folder).table("mart/b").to_arrow()


def test_the_types_have_every_option():
    def names(schema):
        inner = schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else []
        own = schema.get("properties", {}) if isinstance(schema, dict) else {}
        return set(own).union(*map(names, inner))

    schema = json.loads((REPOSITORY / "crates/puppi-project/templates/puppi.schema.json").read_text())
    typed = set(re.findall(r"^    (\w+):", (SDK / "puppi/_options.py").read_text(), re.M))
    declared = {re.sub("[A-Z]", lambda own: "_" + own[0].lower(), name) for name in names(schema)}
    of_config = {"name", "entry", "catalog", "storage", "notify", "webhook", "sources", "destinations", "env"}
    of_columns = {"type", "nullable", "optional", "renamed_from"}
    assert declared - typed - of_config - of_columns == {"key", "from"}


def test_a_type_checker_takes_good_declarations_and_finds_a_wrong_one(project):
    project.code("""
        from collections.abc import Iterator
        from puppi import Row, RunContext

        @source(key="a", schema={"id": "integer"}, checks={"unique": {"columns": ["id"]}})
        def a(ctx: RunContext) -> Iterator[Row]:
            yield from ctx.input("b").to_polars().to_dicts()

        destination(key="out", from_=a, postgres={"url": env("DB"), "table": "a"})
        model(key="b", sql="select 1", mode="incremnetal")
    """)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "src/pipeline.py"]
    said = subprocess.run(
        command, cwd=project.folder, env={"MYPYPATH": str(SDK)}, capture_output=True, text=True
    ).stdout
    assert "Found 1 error" in said and '"mode"' in said, said
