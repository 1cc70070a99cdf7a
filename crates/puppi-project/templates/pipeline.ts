import { model, source } from "@puppi/sdk";

// A source brings rows in, and its schema is a contract. To see a bad write held, set an
// `amount` to null, then `puppi deploy` and `puppi run`.
source({
  key: "raw/order",
  schema: { id: "integer", customer: "string", amount: "float", note: "string|null" },
  run: async (ctx) => {
    await ctx.emit([
      { id: 1, customer: "north", amount: 12.5, note: null },
      { id: 2, customer: "south", amount: 30, note: "gift" },
      { id: 3, customer: "north", amount: 7.25, note: null },
    ]);
  },
});

// A model is made from other assets, in SQL or in TypeScript.
model({
  key: "mart/revenue",
  schema: { customer: "string", orders: "integer", revenue: "float" },
  sql: (ctx) => `
    select customer, count(*) as orders, sum(amount) as revenue
    from ${ctx.input("raw/order")}
    group by customer
    order by revenue desc`,
  checks: {
    rules: { positive: { expect: "revenue > 0" } },
  },
});
