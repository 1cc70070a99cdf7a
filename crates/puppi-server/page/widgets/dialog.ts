/** One modal dialog at a time. The browser keeps focus inside it, and gives it back afterwards. */

import { Failure } from "../api/http.ts";
import { redraw } from "../dom/redraw.ts";
import { type Child, h, type Tree } from "../dom/tree.ts";
import { iconButton } from "./buttons.ts";
import { icon } from "./icons.ts";
import { refusal } from "./notices.ts";

let open: { key: string; draw: () => Child } | undefined;
let opened = 0;

export function openDialog(draw: () => Child): void {
  opened += 1;
  open = { key: `dialog ${opened}`, draw };
  redraw();
}

export function closeDialog(): void {
  document.querySelector("dialog")?.close();
  open = undefined;
  redraw();
}

export const dialogIsOpen = () => open !== undefined;

export function currentDialog(): Child {
  const mine = open;
  if (!mine) return null;
  // The event comes a moment after the closing, by when another dialog may have opened.
  const close = () => open === mine && closeDialog();
  const mounted = (element: HTMLElement) => element instanceof HTMLDialogElement && element.showModal();
  return h(
    "dialog",
    { key: mine.key, "aria-labelledby": "dialog-title", mounted, on: { close, cancel: close } },
    mine.draw(),
  );
}

export function dialogTitle(title: string): Tree {
  return h("header", h("h2", { id: "dialog-title" }, title), iconButton("cross", "Close", closeDialog));
}

export interface Command {
  title: string;
  /** The label of the button that goes ahead. */
  verb: string;
  body: () => Child;
  ready?: () => boolean;
  perform: (form: HTMLFormElement) => Promise<void>;
}

/** Asks before a command. A refusal shows in the dialog, with what was typed still there. */
export function confirmCommand({ title, verb, body, ready, perform }: Command): void {
  let busy = false;
  let failure: Failure | undefined;

  const submit = async (event: SubmitEvent) => {
    event.preventDefault();
    if (busy || ready?.() === false || !(event.target instanceof HTMLFormElement)) return;
    [busy, failure] = [true, undefined];
    const mine = open;
    try {
      await perform(event.target);
      if (open === mine) closeDialog();
    } catch (thrown) {
      failure = Failure.from(thrown);
    }
    busy = false;
    redraw();
  };

  openDialog(() =>
    h(
      "form",
      { on: { submit } },
      dialogTitle(title),
      h("div.dialog-body", body(), failure && refusal(failure)),
      h(
        "footer",
        h("button.button", { type: "button", on: { click: closeDialog } }, "Not now"),
        h("button.button.primary", { disabled: ready?.() === false, "aria-busy": busy }, busy && icon("spinner"), verb),
      ),
    ),
  );
}
