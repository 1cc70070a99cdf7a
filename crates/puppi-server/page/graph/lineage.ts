/**
 * The lineage graph. The server lays it out. However large it is, the document holds only the cards near the
 * screen, or from afar, one path for each colour.
 */

import type { Asset, Layout } from "../api/shapes.ts";
import { memo } from "../dom/memo.ts";
import { type Child, h, type Tree } from "../dom/tree.ts";
import { assetTone } from "../widgets/badges.ts";
import { iconButton } from "../widgets/buttons.ts";
import { assetCard } from "./asset-card.ts";
import { overlaps } from "./camera.ts";
import { type Curve, curves } from "./curves.ts";
import { ZOOM_STEP } from "./gestures.ts";
import { LEGIBLE, Stage } from "./stage.ts";

/** A graph of up to this many assets is always drawn in full, so that Tab reaches every one. */
const SMALL = 60;

export interface Emphasis {
  /** The asset whose lineage this is. */
  subject?: string | null;
  /** The keys that a search found, best first. The rest are dimmed. */
  found?: Set<string>;
}

interface Scene extends Emphasis {
  layout: Layout;
  assets: Map<string, Asset>;
  stage: Stage;
}

const stageFor = memo((layout: Layout) => new Stage(layout));
const byKey = memo((assets: Asset[]) => new Map(assets.map((asset) => [asset.key, asset])));
const joinPaths = (edges: Curve[]) => edges.map((edge) => edge.path).join("");
const allEdges = memo((layout: Layout) => joinPaths(curves(layout)));
const identity = memo(() => String(Math.random()));

export function lineage(layout: Layout, assets: Asset[], emphasis: Emphasis): Tree {
  const stage = stageFor(layout);
  const { camera } = stage;
  const scene = { layout, assets: byKey(assets), stage, ...emphasis };
  const [best] = emphasis.found ?? [];
  stage.frame(`${best} ${emphasis.subject}`, () => {
    const key = best ?? emphasis.subject ?? assets.find((asset) => asset.held || asset.quarantined)?.key;
    return layout.nodes.find((node) => node.key === key) ?? layout.nodes[0];
  });

  const near = camera.scale >= LEGIBLE || layout.nodes.length <= SMALL;
  const [shapes, cards] = near ? closeUp(scene) : [fromAfar(scene), null];
  const { x, y, scale } = camera;
  return h(
    "div.graph",
    { key: identity(layout) },
    h(
      "div.viewport",
      {
        tabindex: 0,
        role: "group",
        "aria-label": "Lineage graph",
        "aria-description": "Arrow keys pan, plus and minus zoom, and zero fits.",
        on: stage.listeners,
        mounted: (element) => stage.measure(element),
      },
      camera.width > 0 && [
        h("svg", { "aria-hidden": true }, h("g", { transform: `translate(${x} ${y}) scale(${scale})` }, shapes)),
        h("div.cards", { style: { transform: `translate(${x}px, ${y}px) scale(${scale})` } }, cards),
      ],
    ),
    !near && h("p.graph-note", "Click anywhere to zoom in there"),
    h(
      "div.zoom",
      iconButton("dash", "Zoom out", () => camera.zoom(1 / ZOOM_STEP)),
      h("span", `${Math.max(1, Math.round(scale * 100))}%`),
      iconButton("plus", "Zoom in", () => camera.zoom(ZOOM_STEP)),
      iconButton("fit", "Fit the graph", () => stage.fit()),
    ),
  );
}

function closeUp({ layout, assets, stage, subject, found }: Scene): [shapes: Child, cards: Child] {
  const visible = layout.nodes.length <= SMALL ? stage.whole : stage.camera.visible;
  const edges = curves(layout).filter((edge) => overlaps(edge.bounds, visible));
  const lit = stage.pointedAt ?? subject;
  const shapes = [
    h("path.edges", { d: joinPaths(edges) }),
    h("path.edges.lit", { d: joinPaths(edges.filter(({ from, to }) => from === lit || to === lit)) }),
  ];
  const leave = () => {
    stage.pointedAt = undefined;
  };
  const cards = layout.nodes.flatMap((node) => {
    const asset = overlaps(node, visible) && assets.get(node.key);
    if (!asset) return [];
    const enter = ({ type, target }: Event) => {
      stage.pointedAt = node.key;
      // A press focuses the card too, and must not move it from under the pointer.
      if (type === "focus" && target instanceof Element && target.matches(":focus-visible")) stage.reveal(node);
    };
    const marks = { dimmed: found?.has(node.key) === false, subject: node.key === subject };
    return assetCard(asset, node, marks, { pointerenter: enter, focus: enter, pointerleave: leave, blur: leave });
  });
  return [shapes, cards];
}

function fromAfar({ layout, assets, stage, found }: Scene): Child {
  const blocks = { dimmed: "", quiet: "", good: "", busy: "", warn: "", held: "", bad: "" };
  for (const { key, x, y, width, height } of layout.nodes) {
    const asset = assets.get(key);
    if (asset)
      blocks[found?.has(key) === false ? "dimmed" : assetTone(asset)] += `M${x} ${y}h${width}v${height}h${-width}z`;
  }
  const pixel = 1 / stage.camera.scale;
  // An outline of a fixed width keeps what needs attention visible at any distance.
  const outline = (look: string) => (look === "held" || look === "bad" || (found && look !== "dimmed") ? 4 * pixel : 0);
  return [
    h("path.edges.far", { d: allEdges(layout), "stroke-width": pixel / 2 }),
    Object.entries(blocks).map(([look, d]) => h("path.blocks", { class: look, d, "stroke-width": outline(look) })),
  ];
}
