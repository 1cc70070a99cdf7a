import type { ComponentChildren, VNode } from "preact";
import { isAtLeast } from "../api/roles.ts";
import { type IconName, icon } from "./icons.tsx";

export function button(name: IconName, label: string, click: () => void, look?: "primary"): VNode {
  return (
    <button class={`button ${look ?? ""}`} key={label} type="button" onClick={click}>
      {icon(name)}
      {label}
    </button>
  );
}

export const operatorButton = (...own: Parameters<typeof button>): ComponentChildren =>
  isAtLeast("operator") && button(...own);

export const adminButton = (...own: Parameters<typeof button>): ComponentChildren =>
  isAtLeast("admin") && button(...own);

export function iconButton(name: IconName, label: string, click: () => void): VNode {
  return (
    <button class="icon-button" type="button" aria-label={label} title={label} onClick={click}>
      {icon(name)}
    </button>
  );
}
