import { model } from "@puppi/sdk";

const sale = model({
  key: "core/sale",
  schema: { order_id: "integer", day: "date", customer: "string", country: "string", total: "decimal" },
  sql: (ctx) => `
    select o.id as order_id, o.day, c.name as customer, c.country, o.quantity * p.price as total
    from ${ctx.input("shop/order")} o
    join ${ctx.input("shop/product")} p on p.sku = o.sku
    join ${ctx.input("crm/customer")} c on c.id = o.customer_id`,
  checks: { rules: { positive_total: { expect: "total > 0" } } },
});

model({
  key: "mart/daily_revenue",
  schema: { day: "date", orders: "integer", revenue: "decimal" },
  sql: (ctx) => `
    select day, count(*) as orders, sum(total) as revenue
    from ${ctx.input(sale)}
    group by day
    order by day`,
});

function tierFor(spent: number): string {
  return spent >= 80 ? "gold" : spent >= 30 ? "silver" : "bronze";
}

model({
  key: "mart/customer_tier",
  schema: { customer: "string", spent: "float", tier: "string" },
  run: async (ctx) => {
    const totals = new Map<string, number>();
    for await (const sales of ctx.input(sale).batches()) {
      for (const { customer, total } of sales) totals.set(customer, (totals.get(customer) ?? 0) + Number(total));
    }
    for (const [customer, spent] of totals) await ctx.emit({ customer, spent, tier: tierFor(spent) });
  },
  checks: {
    custom: {
      gold_is_rare: {
        run: ({ rows }) => {
          const gold = rows.filter((row) => row.tier === "gold").length;
          return { result: gold * 2 <= rows.length ? "pass" : "fail", detail: `${gold} of ${rows.length} are gold` };
        },
      },
    },
  },
});
