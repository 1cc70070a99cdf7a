import type { Asset } from "../api/shapes.ts";

/** The assets whose key holds every word of `text`, in any case, the closest first. With no words, all in their order. */
export function search(assets: Asset[], text: string): Asset[] {
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length === 0) return assets;
  return assets
    .filter(({ key }) => words.every((word) => key.toLowerCase().includes(word)))
    .sort((a, b) => a.key.length - b.key.length);
}
