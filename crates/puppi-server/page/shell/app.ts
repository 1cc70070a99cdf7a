import { outage } from "../api/live.ts";
import { project } from "../api/queries.ts";
import { needsToken } from "../api/token.ts";
import { type Child, h } from "../dom/tree.ts";
import { currentDialog } from "../widgets/dialog.ts";
import { loaded } from "../widgets/notices.ts";
import { toasts } from "../widgets/toast.ts";
import { sentence } from "../wording.ts";
import { route } from "./routes.ts";
import { tokenForm } from "./token-form.ts";
import { topBar } from "./top-bar.ts";

export function app(): Child {
  if (needsToken()) return tokenForm();
  const about = project();
  // Views key what they ask for on the active deployment, so asking before it is known would ask twice.
  const view = about.value && route(location.pathname);
  document.title = [view?.title, about.value?.name, "puppi"].filter(Boolean).join(" · ");
  const [bar, dialog] = [topBar(about.value), currentDialog()];
  const failure = outage();
  return [
    h("button.skip", { on: { click: () => document.querySelector("main")?.focus() } }, "Skip to the content"),
    bar,
    failure && h("p.outage", { role: "alert" }, `${sentence(failure.message)}. This is what it last said.`),
    h(
      "main",
      { key: location.pathname, tabindex: -1, mounted: takeFocusAfterNavigation },
      loaded(about, () => view?.content),
    ),
    toasts(),
    dialog,
  ];
}

let navigated = false;

/** The link that was followed is gone, and the keyboard should carry on from the new view. */
function takeFocusAfterNavigation(main: HTMLElement): void {
  if (navigated) main.focus({ preventScroll: true });
  navigated = true;
}
