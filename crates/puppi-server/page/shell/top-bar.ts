import { inbox } from "../api/queries.ts";
import type { Project } from "../api/shapes.ts";
import { h, type Tree } from "../dom/tree.ts";
import { iconButton } from "../widgets/buttons.ts";
import { icon } from "../widgets/icons.ts";
import { number } from "../wording.ts";
import { openFinder } from "./finder.ts";
import { SECTIONS } from "./sections.ts";
import { openShortcutList } from "./shortcuts.ts";
import { isDark, toggleTheme } from "./theme.ts";

export function topBar(project: Project | undefined): Tree {
  const current = `/${location.pathname.split("/")[1]}`.replace("/assets", "/");
  const waiting = inbox().value?.length ?? 0;
  return h(
    "header.top-bar",
    h(
      "a.brand",
      { href: "/", title: project && `puppi ${project.version}` },
      h("img", { src: "/static/logo.svg", alt: "" }),
      h("span", project?.name ?? "puppi"),
    ),
    h(
      "nav.sections",
      { "aria-label": "Sections" },
      SECTIONS.map(({ name, path }) =>
        h(
          "a",
          { href: path, "aria-current": path === current ? "page" : null },
          name,
          path === "/" && waiting > 0 && h("span.tally", { title: "Held or quarantined" }, number(waiting)),
        ),
      ),
    ),
    h(
      "div.tools",
      h(
        "button.find",
        { "aria-label": "Go to an asset", on: { click: openFinder } },
        icon("search"),
        h("span", "Go to an asset"),
        h("kbd", /Mac|iP/.test(navigator.platform) ? "⌘ K" : "Ctrl K"),
      ),
      iconButton("keyboard", "Keyboard shortcuts", openShortcutList),
      isDark()
        ? iconButton("sun", "Use the light theme", toggleTheme)
        : iconButton("moon", "Use the dark theme", toggleTheme),
    ),
  );
}
