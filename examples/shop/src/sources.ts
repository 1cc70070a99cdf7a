import { source } from "@puppi/sdk";

source({
  key: "crm/customer",
  description: "The CRM's export, one customer on each line.",
  file: "data/customers.jsonl",
  schema: { id: "integer", name: "string", email: "string|null", country: "string" },
  checks: { unique: { columns: ["id"] } },
});

source({
  key: "shop/product",
  schema: { sku: "string", title: "string", price: "decimal" },
  run: (ctx) =>
    ctx.emit([
      { sku: "TEA-01", title: "Green tea, 100 g", price: "6.50" },
      { sku: "TEA-02", title: "Smoked black tea, 100 g", price: "8.90" },
      { sku: "POT-01", title: "Cast-iron teapot", price: "42.00" },
      { sku: "CUP-01", title: "Stoneware cup", price: "11.25" },
    ]),
});

source({
  key: "shop/order",
  description: "The till's daily files.",
  mode: "incremental",
  file: "data/orders/*.csv",
  schema: { id: "integer", day: "date", customer_id: "integer", sku: "string", quantity: "integer" },
  checks: {
    unique: { columns: ["id"] },
    references: { sku: { asset: "shop/product", column: "sku" } },
  },
});
