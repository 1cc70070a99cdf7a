/** Makes the DOM match a tree, and leaves alone what already does: a poll must not cost focus, scroll or selection. */

import { redraw } from "./redraw.ts";
import { type Child, flatten, type Props, type Tree } from "./tree.ts";

type Styled = HTMLElement | SVGElement;

const SVG_TAGS = new Set(["svg", "g", "path"]);
const NOT_ATTRIBUTES = new Set(["key", "style", "on", "mounted"]);
const drawn = new WeakMap<EventTarget, Props>();

export function patch(root: HTMLElement, content: Child): void {
  const mounts: (() => void)[] = [];
  patchChildren(root, flatten(content), mounts);
  for (const mount of mounts) mount();
}

function patchChildren(parent: Styled, children: (Tree | string)[], mounts: (() => void)[]): void {
  const old = [...parent.childNodes];
  const keyOf = (node: ChildNode) => drawn.get(node)?.key;
  const keyed = new Map(old.map((node) => [keyOf(node), node]));
  const unkeyed = old.filter((node) => keyOf(node) === undefined).values();

  const nodes = children.map((child): ChildNode => {
    const key = typeof child === "string" ? undefined : child.props.key;
    const candidate = key === undefined ? unkeyed.next().value : keyed.get(key);
    keyed.delete(key);
    return typeof child === "string" ? patchText(candidate, child) : patchElement(candidate, child, mounts);
  });

  // Moving an element takes its focus away, so those that go are removed first, and the rest mostly stay put.
  const kept = new Set(nodes);
  for (const node of old) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patchText(candidate: ChildNode | undefined, text: string): Text {
  if (!(candidate instanceof Text)) return new Text(text);
  if (candidate.data !== text) candidate.data = text;
  return candidate;
}

function patchElement(candidate: ChildNode | undefined, tree: Tree, mounts: (() => void)[]): Styled {
  const fits =
    (candidate instanceof HTMLElement || candidate instanceof SVGElement) && candidate.localName === tree.tag;
  const element = fits ? candidate : create(tree.tag);
  patchProps(element, drawn.get(element) ?? {}, tree.props);
  drawn.set(element, tree.props);
  patchChildren(element, tree.children, mounts);
  if (!fits && element instanceof HTMLElement) mounts.push(() => tree.props.mounted?.(element));
  return element;
}

function create(tag: string): Styled {
  return SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
}

function patchProps(element: Styled, before: Props, after: Props): void {
  for (const name of Object.keys({ ...before, ...after }) as (keyof Props)[]) {
    if (!NOT_ATTRIBUTES.has(name) && before[name] !== after[name]) setAttribute(element, name, after[name]);
  }
  // The content security policy forbids the style attribute, and allows this.
  for (const name of Object.keys({ ...before.style, ...after.style })) {
    if (before.style?.[name] !== after.style?.[name]) element.style.setProperty(name, after.style?.[name] ?? null);
  }
  for (const type of Object.keys(after.on ?? {})) {
    if (!(type in (before.on ?? {}))) element.addEventListener(type, dispatch, { passive: false });
  }
}

function setAttribute(element: Styled, name: string, value: unknown): void {
  if (typeof value === "boolean" && !name.startsWith("aria-")) element.toggleAttribute(name, value);
  else if (value === null || value === undefined) element.removeAttribute(name);
  else element.setAttribute(name, String(value));
  // Once a field has been touched, its attributes no longer show.
  if ((name === "value" || name === "checked" || name === "selected") && Reflect.get(element, name) !== value) {
    Reflect.set(element, name, value ?? "");
  }
}

function dispatch(this: EventTarget, event: Event): void {
  const listeners = drawn.get(this)?.on as Record<string, (event: Event) => void> | undefined;
  listeners?.[event.type]?.(event);
  redraw();
}
