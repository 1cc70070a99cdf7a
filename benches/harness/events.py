"""The table of events behind `emit` and `sql`: one function of the row number, in three languages."""

from pathlib import Path

from . import duck
from .environments import CACHE, cached
from .pipeline import Column

BATCH_ROWS = 10_000

COLUMNS = (
    Column("id", "integer"),
    Column("user_id", "integer"),
    Column("qty", "integer"),
    Column("kind", "string"),
    Column("email", "string"),
    Column("amount", "float"),
    Column("paid", "boolean"),
    Column("note", "string", nullable=True),
)

TYPESCRIPT = """
const KINDS = ["view", "click", "cart", "order", "refund"];

function event(id: number) {
  const hash = Math.imul(id, 2654435761) >>> 0;
  const user = hash % 100000;
  return {
    id,
    user_id: user,
    qty: ((hash >>> 20) % 10) + 1,
    kind: KINDS[(hash >>> 8) % 5],
    email: `user${user}@example.com`,
    amount: ((hash >>> 4) % 100000) / 100,
    paid: (hash >>> 12) % 4 !== 0,
    note: id % 10 === 0 ? "gift wrap" : null,
  };
}
"""

PYTHON = """
KINDS = ["view", "click", "cart", "order", "refund"]

def event(id):
    hash = (id * 2654435761) & 0xFFFFFFFF
    user = hash % 100000
    return {
        "id": id,
        "user_id": user,
        "qty": (hash >> 20) % 10 + 1,
        "kind": KINDS[(hash >> 8) % 5],
        "email": f"user{user}@example.com",
        "amount": (hash >> 4) % 100000 / 100,
        "paid": (hash >> 12) % 4 != 0,
        "note": "gift wrap" if id % 10 == 0 else None,
    }
"""


def sql(rows: int) -> str:
    return f"""
        select
          id,
          hash % 100000 as user_id,
          (hash >> 20) % 10 + 1 as qty,
          ['view', 'click', 'cart', 'order', 'refund'][(hash >> 8) % 5 + 1] as kind,
          'user' || (hash % 100000) || '@example.com' as email,
          (hash >> 4) % 100000 / 100 as amount,
          (hash >> 12) % 4 <> 0 as paid,
          case when id % 10 = 0 then 'gift wrap' end as note
        from (select id, (id * 2654435761) & 4294967295 as hash from range({rows}) as ids(id))
    """


def csv(rows: int) -> Path:
    copy = f"copy ({sql(rows)}) to 'events.csv' (header)"
    return cached(CACHE / "data" / f"events-{rows}", copy, lambda folder: duck.execute([copy], folder)) / "events.csv"
