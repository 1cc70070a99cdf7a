/** One modal dialog at a time. The browser keeps focus inside it, and gives it back afterwards. */

import { Failure } from "../api/http.ts";
import { redraw } from "../dom/redraw.ts";
import { type Child, h, type Tree } from "../dom/tree.ts";
import { iconButton } from "./buttons.ts";
import { icon } from "./icons.ts";
import { refusal } from "./notices.ts";

let open: { key: string; draw: () => Child; busy?: boolean } | undefined;
let opened = 0;

export function openDialog(draw: () => Child): void {
  opened += 1;
  open = { key: `dialog ${opened}`, draw };
  redraw();
}

/** A dialog whose command is under way stays, since its answer may be a refusal. */
export function closeDialog(): void {
  if (open?.busy) return;
  document.querySelector("dialog")?.close();
  open = undefined;
  redraw();
}

export const dialogIsOpen = () => open !== undefined;

export function currentDialog(): Child {
  const mine = open;
  if (!mine) return null;
  // The event comes a moment after the closing, by when another dialog may have opened.
  const close = ({ target }: Event) => {
    if (open !== mine) return;
    // A browser lets a page turn down only the first Escape.
    if (mine.busy && target instanceof HTMLDialogElement) target.showModal();
    else closeDialog();
  };
  const mounted = (element: HTMLElement) => element instanceof HTMLDialogElement && element.showModal();
  return h("dialog", { key: mine.key, "aria-labelledby": "dialog-title", mounted, on: { close } }, mine.draw());
}

export function dialogTitle(title: string): Tree {
  return h("header", h("h2", { id: "dialog-title" }, title), iconButton("cross", "Close", closeDialog));
}

export interface Command {
  title: string;
  /** The label of the button that goes ahead. */
  verb: string | (() => string);
  body: () => Child;
  /** Gives `"stay"` if the dialog has more to ask. */
  perform: (form: HTMLFormElement) => Promise<unknown>;
  /** Called once the form is shown, and whenever something in it is changed. */
  edited?: (form: HTMLFormElement) => void;
}

/** Asks before a command. A refusal shows in the dialog, with what was typed still there. */
export function confirmCommand({ title, verb, body, perform, edited }: Command): void {
  let failure: Failure | undefined;

  const submit = async (event: SubmitEvent) => {
    event.preventDefault();
    const mine = open;
    if (!mine || mine.busy || !(event.target instanceof HTMLFormElement)) return;
    [mine.busy, failure] = [true, undefined];
    try {
      const outcome = await perform(event.target);
      mine.busy = false;
      if (open === mine && outcome !== "stay") closeDialog();
    } catch (thrown) {
      [mine.busy, failure] = [false, Failure.from(thrown)];
    }
    redraw();
  };
  const mounted = (form: EventTarget | null) => form instanceof HTMLFormElement && edited?.(form);

  openDialog(() => {
    const busy = open?.busy === true;
    return h(
      "form",
      { mounted, on: { submit, input: (event) => mounted(event.currentTarget) } },
      dialogTitle(title),
      h("div.dialog-body", body(), failure && refusal(failure)),
      h(
        "footer",
        h("button.button", { type: "button", disabled: busy, on: { click: closeDialog } }, "Not now"),
        h(
          "button.button.primary",
          { "aria-busy": busy },
          busy && icon("spinner"),
          typeof verb === "string" ? verb : verb(),
        ),
      ),
    );
  });
}
