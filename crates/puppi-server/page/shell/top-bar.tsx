import type { ComponentChildren, VNode } from "preact";
import { switchTo } from "../api/environment.ts";
import { environments, inbox } from "../api/queries.ts";
import { signOut } from "../api/token.ts";
import type { Overview } from "../api/types.ts";
import { iconButton } from "../widgets/buttons.tsx";
import { typedText } from "../widgets/fields.tsx";
import { icon } from "../widgets/icons.tsx";
import { number } from "../wording.ts";
import { openFinder } from "./finder.tsx";
import { SECTIONS } from "./sections.ts";
import { openShortcutList } from "./shortcuts.tsx";
import { isDark, toggleTheme } from "./theme.ts";

export function topBar(project: Overview | undefined): VNode {
  const current = `/${location.pathname.split("/")[1]}`.replace("/assets", "/");
  const waiting = inbox().value?.length ?? 0;
  return (
    <header class="top-bar">
      <a class="brand" href="/" title={project && `puppi ${project.version}`}>
        <img src="/static/logo.svg" alt="" />
        <span>{project?.name ?? "puppi"}</span>
      </a>
      <nav class="sections" aria-label="Sections">
        {SECTIONS.map(({ name, path }) => (
          <a href={path} aria-current={path === current ? "page" : undefined}>
            {name}
            {path === "/" && waiting > 0 && (
              <span class="tally" title="Held or quarantined">
                {number(waiting)}
              </span>
            )}
          </a>
        ))}
      </nav>
      <div class="tools">
        {project && environmentSwitch(project.environment)}
        <button type="button" class="find" aria-label="Go to an asset" onClick={openFinder}>
          {icon("search")}
          <span>Go to an asset</span>
          <kbd>{/Mac|iP/.test(navigator.platform) ? "⌘ K" : "Ctrl K"}</kbd>
        </button>
        {iconButton("keyboard", "Keyboard shortcuts", openShortcutList)}
        {isDark()
          ? iconButton("sun", "Use the light theme", toggleTheme)
          : iconButton("moon", "Use the dark theme", toggleTheme)}
        {iconButton("leave", project ? `Sign out ${project.user.name} (${project.user.role})` : "Sign out", signOut)}
      </div>
    </header>
  );
}

function environmentSwitch(current: string): ComponentChildren {
  const names = environments().value?.map(({ name }) => name) ?? [current];
  return (
    (names.length > 1 || current !== "prod") && (
      <select
        class={`environment ${current === "prod" ? "" : "warn"}`}
        aria-label="Environment"
        value={current}
        onChange={(event) => switchTo(typedText(event))}
      >
        {names.map((name) => (
          <option value={name}>{name}</option>
        ))}
      </select>
    )
  );
}
