"""Asks random queries of puppi and of PostgreSQL or DuckDB, and prints each one on which they differ."""

import argparse
import re
import sys
from collections import Counter
from random import Random

from engines import JUDGES, Puppi, Refused, are_same_rows, spelt
from generator import Generator

QUERIES_FOR_EACH_SEED = 50
# A value can fail in a row that one engine computes and the other has already left out.
BAD_VALUE = re.compile("a decimal cannot be|overflow|out of range|division by zero")


def attempt(work, *arguments):
    try:
        return work(*arguments)
    except Refused as error:
        return error


def verdict(ours, theirs, sql=""):
    if isinstance(theirs, Refused):
        return "both refused" if isinstance(ours, Refused) else "only the judge refused"
    # DuckDB takes a name that two tables have from the query around them. PostgreSQL refuses it, as puppi does.
    if isinstance(ours, Refused) and "is ambiguous" in str(ours):
        return "puppi refused an ambiguous name"
    if isinstance(ours, Refused):
        return "puppi failed on a value" if BAD_VALUE.search(str(ours)) else "DIFFERENT"
    if (limit := re.search(r" limit (\d+)( offset \d+)?$", sql)) and len(theirs) > int(limit[1]):
        return "the judge gave more rows than the limit"
    return "same" if are_same_rows(ours, theirs, " / " in sql) else "DIFFERENT"


def shown(result):
    if isinstance(result, Refused):
        return str(result).replace("\n", " ")[:300]
    return str(sorted(" ".join(spelt(value, True) for value in row) for row in result))[:600]


def results(seed, dialect, puppi, judge):
    """Each query of a seed, with both answers. The tables come first, and two of them are stored models."""
    generator = Generator(Random(seed), dialect)
    for name in ["r", "s", "t"]:
        sql = generator.table(name)
        puppi.store(name, sql)
        judge.store(name, sql)
    for name in ["m", "n"]:
        sql, columns = generator.model()
        ours, theirs = attempt(puppi.store, name, sql), attempt(judge.store, name, sql)
        if ours is None and theirs is None:
            ours, theirs = puppi.rows(f"select * from {name}"), attempt(judge.rows, f"select * from {name}")
            if verdict(ours, theirs) == "same":
                generator.tables[name] = columns
        yield sql, ours or [], theirs or []
    for index in range(QUERIES_FOR_EACH_SEED - 2):
        sql = generator.statement()
        yield sql, attempt(puppi.rows, sql, index % 4 > 0), attempt(judge.rows, sql)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dialect", choices=JUDGES)
    parser.add_argument("--queries", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--show", default="DIFFERENT", help="the verdict whose queries to print")
    options = parser.parse_args()
    counts, judge = Counter(), JUDGES[options.dialect]()
    for seed in range(options.seed, options.seed + options.queries // QUERIES_FOR_EACH_SEED):
        # With next to no memory, every join, sort and aggregate spills.
        puppi = Puppi(options.dialect, "1K" if seed % 3 == 2 else "1G")
        for sql, ours, theirs in results(seed, options.dialect, puppi, judge):
            own = verdict(ours, theirs, sql)
            is_doubted = own == "DIFFERENT" and options.dialect == "duckdb"
            if is_doubted and verdict(ours, attempt(judge.rows_as_written, sql)) == "same":
                own = "same only without the judge's optimizer"
            counts[own] += 1
            if own == options.show:
                print(f"seed {seed}: {sql}\n  puppi: {shown(ours)}\n  judge: {shown(theirs)}", flush=True)
        puppi.close()
    judge.close()
    print(f"{options.dialect}: " + ", ".join(f"{count} {name}" for name, count in counts.most_common()))
    # A generator whose queries are mostly refused would prove nothing.
    return counts["DIFFERENT"] > 0 or counts["same"] < 0.8 * counts.total()


if __name__ == "__main__":
    sys.exit(main())
