"""Runs the `.slt` files on puppi, and on the database that their folder is named for.

A file is records with a blank line between them:

    statement ok               query [rowsort]          query error PATTERN
    create table t as ...      select ...               select ...
                               ----
                               one line for each row

`onlyif puppi` before a record keeps it from the database. With `--record`, a query with no `----` gets the database's
rows, or puppi's if it is only for puppi.
"""

import re
import sys
from pathlib import Path

from engines import JUDGES, Puppi, Refused, spelt


def lines_of(rows, head, dialect):
    lines = [" ".join(spelt(value, dialect == "duckdb") for value in row) for row in rows]
    return sorted(lines) if "rowsort" in head else lines


def outcome(ask, sql, head, dialect):
    try:
        return lines_of(ask(sql), head, dialect)
    except Refused as error:
        return error


def check(record, puppi, judge, dialect):
    """What is wrong with a record, and the record with its rows."""
    lines = [line for line in record.split("\n") if not line.startswith("#")]
    is_own = lines[:1] == ["onlyif puppi"]
    if not lines:
        return [], record
    head, *rest = lines[is_own:]
    sql = "\n".join(rest[: rest.index("----")] if "----" in rest else rest)
    if head == "statement ok":
        name, query = re.fullmatch(r'create table "?([^ "]+)"? as\s(.*)', sql, re.S).groups()
        for engine in [puppi] if is_own else [puppi, judge]:
            engine.store(name, query)
        return [], record
    askers = {"puppi, whole": lambda sql: puppi.rows(sql, False), "puppi, split": puppi.rows}
    given = {name: outcome(ask, sql, head, dialect) for name, ask in askers.items()}
    if not is_own:
        given[dialect] = outcome(judge.rows, sql, head, dialect)
    if head.startswith("query error "):
        is_right = lambda name, own: (
            isinstance(own, Refused) and (name == dialect or re.search(head[12:], str(own), re.S))
        )
        return [f"{sql}\n  {name} gave {own}" for name, own in given.items() if not is_right(name, own)], record
    expected = record.split("\n----")[1].split("\n")[1:] if "----" in rest else list(given.values())[-1]
    if "----" not in rest and ("--record" not in sys.argv or isinstance(expected, Refused)):
        return [f"{sql}\n  has no rows: {expected}"], record
    wrong = {str(own): name for name, own in given.items() if own != expected}
    faults = [f"{sql}\n  {name} gave {own}\n  and not {expected}" for own, name in wrong.items()]
    return faults, "\n".join([record.split("\n----")[0], "----", *expected])


def main():
    named = [Path(name) for name in sys.argv[1:] if not name.startswith("--")]
    count, failed = 0, 0
    for path in named or sorted(Path(__file__).parent.glob("*/*.slt")):
        dialect = path.parent.name
        puppi, judge, records = Puppi(dialect), JUDGES[dialect](), []
        for record in path.read_text().strip().split("\n\n"):
            faults, whole = check(record, puppi, judge, dialect)
            records.append(whole)
            count, failed = count + 1, failed + bool(faults)
            print(*(f"{path.name}: {fault}\n" for fault in faults), sep="", end="")
        if "--record" in sys.argv:
            path.write_text("\n\n".join(records) + "\n")
        puppi.close()
        judge.close()
    print(f"{count} records, {failed} failed")
    return failed > 0 or count == 0


if __name__ == "__main__":
    sys.exit(main())
