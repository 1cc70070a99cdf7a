import * as queries from "../api/queries.ts";
import { h } from "../dom/tree.ts";
import type { View } from "../shell/view.ts";
import { badge } from "../widgets/badges.ts";
import { card, heading } from "../widgets/frames.ts";
import { loaded } from "../widgets/notices.ts";
import { ago } from "../widgets/time.ts";
import { count } from "../wording.ts";
import { activateButton } from "./activate.ts";
import { changeList } from "./changes.ts";

export function deploymentView(id: string): View {
  const page = loaded(queries.deployment(id), ({ active, created_at, created_by, assets, changes }) => [
    heading({
      above: h("a", { href: "/deployments" }, "Deployments"),
      title: `Deployment ${id}`,
      badges: active && badge("active"),
      facts: [count(assets, "asset"), ["made ", ago(created_at), ` by ${created_by}`]],
      actions: !active && activateButton(id, "primary"),
    }),
    card("What changed", h("span.muted", "against the deployment made before it"), changeList(changes)),
  ]);
  return { title: `Deployment ${id}`, content: h("div.page", page) };
}
