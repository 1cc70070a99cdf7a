// What the examples connect to. All of it is on loopback: scripts/with-servers starts PostgreSQL and S3.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { REPOSITORY } from "../../scripts/reference/product.js";

const DATABASES = ["SHOP_DB", "WAREHOUSE_DB", "PUPPI_CATALOG"];
const S3_VARIABLES = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION", "AWS_ENDPOINT_URL"];
const CRM_TOKEN = "not-a-real-token";
const CRM_PAGES = [
  [
    { id: 1, name: "North Cafe", email: "north@example.com" },
    { id: 2, name: "South Deli", email: null },
  ],
  [{ id: 3, name: "West Bakery", email: "west@example.com" }],
];

/** @param {string} name */
function required(name) {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set: run the manual's tests through scripts/test manual`);
  return value;
}

/**
 * Gives a project each service that its examples mention. Returns the real address for each one that a page shows,
 * and the list to which the webhook adds what it receives.
 * @param {import("./project.js").Test} test
 * @param {import("./project.js").Project} project
 * @param {string} examples
 */
export async function provide(test, project, examples) {
  /** @type {Map<string, string>} */
  const addresses = new Map();
  /** @type {string[]} */
  const alerts = [];
  const unique = () => `manual_${randomUUID().replaceAll("-", "")}`;

  for (const variable of DATABASES.filter((name) => examples.includes(name))) {
    const [server, database] = [required("PUPPI_TEST_POSTGRES"), unique()];
    await project.shell(`psql ${server}/postgres -c "create database ${database}"`);
    project.env[variable] = `${server}/${database}`;
  }
  if (examples.includes("s3://")) {
    addresses.set("s3://my-bucket", `s3://${required("PUPPI_TEST_BUCKET")}/${unique()}`);
    for (const variable of S3_VARIABLES) project.env[variable] = required(variable);
  }
  if (/\$ python |from puppi import/.test(examples)) {
    project.env.PYTHONPATH = join(REPOSITORY, "crates/puppi-runtime/sdk/python");
    Object.assign(project.env, { PYTHONDONTWRITEBYTECODE: "1", RUNTIME__DLTHUB_TELEMETRY: "false" });
    project.env.PATH = `${dirname(required("PUPPI_TEST_PYTHON"))}:${project.env.PATH}`;
  }
  if (/CRM_TOKEN|SLACK_WEBHOOK/.test(examples)) {
    const address = await startWebServices(test, alerts);
    addresses.set("https://crm.example", address);
    Object.assign(project.env, { CRM_TOKEN, SLACK_WEBHOOK: `${address}/webhook` });
  }
  return { addresses, alerts };
}

/**
 * A webhook, and a CRM that lists its customers a page at a time.
 * @param {import("./project.js").Test} test
 * @param {string[]} alerts
 */
async function startWebServices(test, alerts) {
  const server = createServer(async (request, response) => {
    const url = new URL(request.url ?? "", "http://127.0.0.1");
    if (url.pathname === "/webhook") {
      alerts.push(await text(request));
      response.end();
    } else if (request.headers.authorization === `Bearer ${CRM_TOKEN}`) {
      response.end(JSON.stringify(CRM_PAGES[Number(url.searchParams.get("page")) - 1] ?? []));
    } else {
      response.writeHead(401).end();
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  test.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`;
}
