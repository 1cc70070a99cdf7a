import { type Child, h, type Props, type Tree } from "../dom/tree.ts";

export function field(label: string, control: Tree, help?: Child): Tree {
  return h("div.field", h("label", h("span", label), control), help && h("p.muted", help));
}

/** A radio button or a checkbox, with what it means. */
export function option(input: Props, label: Child, help?: Child): Tree {
  return h("label.option", h("input", input), h("span", h("strong", label), help && h("span.muted", help)));
}

export function typedText({ target }: Event): string {
  return target instanceof HTMLInputElement || target instanceof HTMLSelectElement ? target.value : "";
}

/** Empty for a field that is absent or unchecked. */
export function formText(form: EventTarget | null, name: string): string {
  return form instanceof HTMLFormElement ? String(new FormData(form).get(name) ?? "").trim() : "";
}
