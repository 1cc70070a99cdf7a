import * as queries from "../api/queries.ts";
import type { Deployment } from "../api/shapes.ts";
import { h, type Tree } from "../dom/tree.ts";
import type { View } from "../shell/view.ts";
import { badge } from "../widgets/badges.ts";
import { heading } from "../widgets/frames.ts";
import { deploymentLink } from "../widgets/links.ts";
import { empty, loaded } from "../widgets/notices.ts";
import { pageRange, pager } from "../widgets/pager.ts";
import { table } from "../widgets/table.ts";
import { ago } from "../widgets/time.ts";
import { number } from "../wording.ts";
import { activateButton } from "./activate.ts";

export function deploymentsView(): View {
  const range = pageRange(25);
  const deployments = queries.deployments(range);
  const list = loaded(deployments, (page) =>
    deployments.total === 0
      ? empty(
          "layers",
          "Nothing is deployed yet",
          "`puppi deploy` takes a snapshot of the project's code and activates it.",
        )
      : [deploymentTable(page), pager(range, deployments.total)],
  );
  return {
    title: "Deployments",
    content: h("div.page", heading({ title: "Deployments" }), h("div.card.deployments", list)),
  };
}

function deploymentTable(deployments: Deployment[]): Tree {
  return table<Deployment>(
    "Deployments",
    deployments,
    [
      { title: "Deployment", cell: ({ id }) => h("strong.row-link", deploymentLink(id)) },
      { title: "Made", cell: ({ created_at }) => ago(created_at), look: "muted" },
      { title: "By", cell: ({ created_by }) => created_by, look: "muted minor" },
      { title: "Assets", cell: ({ assets }) => number(assets), look: "numeric minor" },
      {
        title: h("span.unseen", "State"),
        cell: ({ id, active }) => (active ? badge("active") : activateButton(id)),
        look: "numeric",
      },
    ],
    ({ id }) => ({ key: id }),
  );
}
