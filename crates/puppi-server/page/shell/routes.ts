import { assetView } from "../asset/view.ts";
import { deploymentView } from "../deployments/detail.ts";
import { deploymentsView } from "../deployments/list.ts";
import { h } from "../dom/tree.ts";
import { overviewView } from "../overview/view.ts";
import { runView } from "../runs/detail.ts";
import { runsView } from "../runs/list.ts";
import { schedulesView } from "../schedules/list.ts";
import { empty } from "../widgets/notices.ts";
import type { View } from "./view.ts";

export function route(path: string): View {
  const [section, ...rest] = path.split("/").filter(Boolean);
  const name = rest.join("/");
  if (section === undefined || section === "assets") return name ? assetView(name) : overviewView();
  if (section === "runs") return name ? runView(name) : runsView();
  if (section === "deployments") return name ? deploymentView(name) : deploymentsView();
  if (section === "schedules" && !name) return schedulesView();
  const home = h("a.button", { href: "/" }, "Go to the assets");
  return { title: "Not found", content: h("div.page", empty("search", "There is no such page", path, home)) };
}
