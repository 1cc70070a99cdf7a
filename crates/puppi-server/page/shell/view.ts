import type { Child } from "../dom/tree.ts";

export interface View {
  title: string;
  content: Child;
}
