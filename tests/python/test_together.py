"""A dbt project with a Python source, a dashboard and a Delta table, through bad days and a promotion."""

import polars as pl
import pytest
from conftest import shared

SOURCE = """
    import pathlib
    import random

    @source(key="till/sale", mode="incremental", cursor="day", set_aside={"max_rows": 2},
            schema={"day": "integer", "shop": "string", "cents": "integer"}, checks={"drift": {"columns": ["cents"]}})
    def sales(ctx):
        day, fault = (ctx.cursor_from or 0) + 1, pathlib.Path("fault").read_text()
        chance, unit = random.Random(day), 100 if fault == "unit" else 1
        rows = [{"day": day, "shop": "ab"[n % 2], "cents": chance.randint(400, 600) * unit} for n in range(100)]
        return [rows[0] | {"cents": "n/a"}, *rows[1:]] if fault == "cell" else rows

    destination(key="lake", from_="shop", delta="lake")
"""


@pytest.mark.parametrize("is_shared", [False, True])
def test_readers_get_only_good_rows_through_every_feature(project, serve, is_shared):
    project.put("puppi.yml", "dialect: duckdb\n" + (shared(project) if is_shared else ""))
    project.put("dbt_project.yml", "name: tills\n")
    project.put("models/sources.yml", "sources: [{ name: till, tables: [{ name: sale }] }]")
    project.put("models/shop.sql", "select shop, count(*) as sales from {{ source('till', 'sale') }} group by 1")
    project.variables["DBT_PROFILES_DIR"] = str(project.folder)
    project.code(SOURCE)

    def day(fault="", code=0):
        project.put("fault", fault)
        return project.statuses(code=code)

    for _ in range(15):
        day()
    with serve(project).connect(project.cli("token", "create", "chart").stdout.strip()) as chart:

        def totals():
            shown = chart.execute("select sum(sales) from shop").fetchone()[0]
            return shown, pl.read_delta(str(project.folder / "lake"))["sales"].sum()

        day("cell")
        assert totals() == (1599, 1599)
        project.cli("replay", "till/sale", "--set", "cents = 500", "--where", "day = 16")
        assert day("unit", code=1)["till/sale"] == "failed_by_check" and totals() == (1599, 1599)
        day()
        assert totals() == (1700, 1700)

        project.edit("models/shop.sql", "count(*)", "count(*) * 2")
        assert "The review passed" in project.said("review")
        for words in (["env", "create", "dev"], ["deploy", "--env", "dev"], ["run", "--env", "dev"]):
            project.cli(*words)
        assert totals() == (1700, 1700)
        project.cli("promote", "dev")
        project.run("lake")
        assert totals() == (3400, 3400)
    project.cli("verify")
