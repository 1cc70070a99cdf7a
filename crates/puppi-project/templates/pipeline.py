from puppi import model, source


# A source brings rows in, and its schema is a contract. To see a bad write held, set an
# `amount` to None, then `puppi deploy` and `puppi run`.
@source(key="raw/order", schema={"id": "integer", "customer": "string", "amount": "float", "note": "string|null"})
def orders(ctx):
    yield {"id": 1, "customer": "north", "amount": 12.5, "note": None}
    yield {"id": 2, "customer": "south", "amount": 30, "note": "gift"}
    yield {"id": 3, "customer": "north", "amount": 7.25, "note": None}


# A model is made from other assets. It can return dicts, a query, or a frame of Polars, pandas or PyArrow.
@model(
    key="mart/revenue",
    schema={"customer": "string", "orders": "integer", "revenue": "float"},
    checks={"rules": {"positive": {"expect": "revenue > 0"}}},
)
def revenue(ctx):
    totals = {}
    for order in ctx.input("raw/order").rows():
        total = totals.setdefault(order["customer"], {"customer": order["customer"], "orders": 0, "revenue": 0.0})
        total["orders"] += 1
        total["revenue"] += order["amount"]
    return list(totals.values())
