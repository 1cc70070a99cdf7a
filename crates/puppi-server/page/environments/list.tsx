import { createEnvironment } from "../api/commands.ts";
import * as queries from "../api/queries.ts";
import { isAtLeast } from "../api/roles.ts";
import type { EnvironmentSummary } from "../api/types.ts";
import type { View } from "../shell/view.ts";
import { adminButton } from "../widgets/buttons.tsx";
import { confirmCommand } from "../widgets/dialog.tsx";
import { field, formText } from "../widgets/fields.tsx";
import { heading } from "../widgets/frames.tsx";
import { loaded } from "../widgets/notices.tsx";
import { table } from "../widgets/table.tsx";
import { ago } from "../widgets/time.tsx";
import { toast } from "../widgets/toast.tsx";
import { askToPromote } from "./promote.tsx";

export function environmentsView(): View {
  const list = (all: EnvironmentSummary[]) =>
    table<EnvironmentSummary>(
      "Environments",
      all,
      [
        {
          title: "Environment",
          cell: ({ name, parent }) => (
            <strong class="row-link">
              {parent && isAtLeast("operator") ? <a href={`/environments/${name}`}>{name}</a> : name}
            </strong>
          ),
        },
        { title: "Parent", cell: ({ parent }) => parent, look: "muted" },
        { title: "Deployment", cell: ({ deployment }) => deployment },
        { title: "Made", cell: ({ created_at }) => created_at && ago(created_at), look: "muted minor" },
        { title: "By", cell: ({ created_by }) => created_by, look: "muted minor" },
      ],
      ({ name }) => ({ key: name }),
    );
  const actions = [
    adminButton("undo", "Undo the last promotion", () => askToPromote(null)),
    adminButton("plus", "New environment", askToCreate, "primary"),
  ];
  return {
    title: "Environments",
    content: (
      <div class="page">
        {heading({ title: "Environments", actions })}
        <div class="card">{loaded(queries.environments(), list)}</div>
      </div>
    ),
  };
}

function askToCreate(): void {
  const from = queries.project().value?.environment;
  confirmCommand({
    title: "New environment",
    verb: "Create",
    body: () =>
      field(
        "Name",
        <input name="name" required autofocus autocomplete="off" spellcheck={false} />,
        `It starts with the deployment and the latest writes of ${from}, and copies no data.`,
      ),
    async perform(form) {
      const { name } = await createEnvironment({ name: formText(form, "name"), from });
      toast(`Created ${name}.`);
    },
  });
}
