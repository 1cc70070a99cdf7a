import { h, type Tree } from "../dom/tree.ts";
import { moment, relative } from "../wording.ts";

export function ago(time: string): Tree {
  return h("time", { datetime: time, title: moment(time) }, relative(time));
}
