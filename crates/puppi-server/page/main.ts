/**
 * The page is one function from the address and the server's answers to a tree of elements. It is called again
 * after every event and every answer, and only the differences reach the DOM.
 */

import { refresh, startPolling, whileWatching } from "./api/live.ts";
import { signIn } from "./api/token.ts";
import { patch } from "./dom/patch.ts";
import { drawWith } from "./dom/redraw.ts";
import { followLinks } from "./shell/address.ts";
import { app } from "./shell/app.ts";
import { listenForShortcuts } from "./shell/shortcuts.ts";
import { restoreTheme } from "./shell/theme.ts";
import { closeDialog } from "./widgets/dialog.ts";

const root = document.getElementById("app") ?? document.body;

restoreTheme();
signIn(refresh);
followLinks(closeDialog);
listenForShortcuts();
startPolling();
drawWith(() => patch(root, whileWatching(app)));
