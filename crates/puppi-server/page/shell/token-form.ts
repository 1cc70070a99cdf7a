import { refresh } from "../api/live.ts";
import { offerToken, token } from "../api/token.ts";
import { h, type Tree } from "../dom/tree.ts";
import { field, formText } from "../widgets/fields.ts";

export function tokenForm(): Tree {
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    offerToken(formText(event.target, "token"));
    refresh();
  };
  const input = h("input", {
    type: "password",
    name: "token",
    required: true,
    // Anything else cannot be sent in a header.
    pattern: "[ -~]+",
    autocomplete: "current-password",
    mounted: (input) => input.focus(),
  });
  return h(
    "main.gate",
    { key: "token" },
    h(
      "form.card",
      { on: { submit } },
      h("img", { src: "/static/logo.svg", alt: "" }),
      h("h1", "This server needs a token"),
      field(
        "Token",
        input,
        "Open the link that the server printed, or give its PUPPI_TOKEN. It is kept until this tab closes.",
      ),
      token() !== null && h("p.toned.bad", { role: "alert" }, "The server did not accept that token."),
      h("button.button.primary", "Continue"),
    ),
  );
}
