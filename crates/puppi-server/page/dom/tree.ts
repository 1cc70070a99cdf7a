/** Descriptions of elements. A string among them only ever becomes a text node, so no value can turn into markup. */

type AttributeName =
  | `aria-${string}`
  | `data-${string}`
  | "alt"
  | "autocomplete"
  | "autofocus"
  | "checked"
  | "class"
  | "d"
  | "datetime"
  | "disabled"
  | "draggable"
  | "href"
  | "id"
  | "name"
  | "pattern"
  | "placeholder"
  | "required"
  | "role"
  | "rows"
  | "scope"
  | "selected"
  | "spellcheck"
  | "src"
  | "stroke-width"
  | "tabindex"
  | "title"
  | "transform"
  | "type"
  | "value"
  | "viewBox";

export type Listeners = { [Name in keyof HTMLElementEventMap]?: (event: HTMLElementEventMap[Name]) => void };

export type Props = { [Name in AttributeName]?: string | number | boolean | null } & {
  /** Among siblings, the same key keeps the same element. */
  key?: string;
  style?: Record<string, string>;
  on?: Listeners;
  /** Called once, when the element is in the document. */
  mounted?: (element: HTMLElement) => void;
};

export class Tree {
  readonly tag: string;
  readonly props: Props;
  readonly children: (Tree | string)[];

  constructor(tag: string, props: Props, children: Child[]) {
    this.tag = tag;
    this.props = props;
    this.children = flatten(children);
  }
}

export type Child = Tree | string | number | false | null | undefined | Child[];

/** `h("a.button.primary", { href }, "Run")`. The props may be left out. */
export function h(selector: string, first?: Props | Child, ...rest: Child[]): Tree {
  const [tag = "div", ...classes] = selector.split(".");
  const [props, children] = isProps(first) ? [first, rest] : [{} as Props, [first, ...rest]];
  const names = [...classes, props.class].filter(Boolean).join(" ");
  return new Tree(tag, { ...props, class: names || null }, children);
}

function isProps(value: Props | Child): value is Props {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof Tree);
}

/** An absent child stays as empty text, so that its siblings keep their places, and with them focus and scroll. */
export function flatten(child: Child, into: (Tree | string)[] = []): (Tree | string)[] {
  if (Array.isArray(child)) for (const each of child) flatten(each, into);
  else if (child instanceof Tree) into.push(child);
  else into.push(child === false ? "" : String(child ?? ""));
  return into;
}

export function joined(items: Child[], separator: string): Child[] {
  return items.filter(Boolean).map((item, index) => [index > 0 && separator, item]);
}
