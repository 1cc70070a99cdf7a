/** Everything that the page reads, and how often. */

import { parseExactly } from "./exact-json.ts";
import { requestAll } from "./http.ts";
import { live } from "./live.ts";
import { escaped, withQuery } from "./paths.ts";
import type * as Api from "./shapes.ts";

const CALM = 3000;
const BUSY = 600;
const WHOLE_LIST = { every: CALM, load: requestAll };

/** How many of an asset's writes and events are asked for. */
export const RECENT = 1000;

export interface Range {
  offset: number;
  limit: number;
}

export const project = () => live<Api.Project>("/project", { every: CALM });
export const assets = () => live<Api.Asset[]>("/assets", WHOLE_LIST);
export const inbox = () => live<Api.Case[]>("/quarantine", WHOLE_LIST);
export const schedules = () => live<Api.Schedule[]>("/schedules", WHOLE_LIST);
export const asset = (key: string) => live<Api.AssetDetail>(`/assets/${escaped(key)}?limit=${RECENT}`, { every: CALM });

/** What reads data files or lays out a graph is not polled: it is asked for again when its causes change. */
const activeDeployment = () => project().value?.deployment ?? "";

export const layout = (around: string | null) =>
  live<Api.Layout>(withQuery("/graph", { around }), { version: activeDeployment() });

export const evidence = (key: string, { id, quarantined }: Api.Materialization, limit: number, standing: string) =>
  live<Api.Evidence>(withQuery(`/quarantine/${escaped(key)}`, { materialization: id, limit }), {
    version: `${activeDeployment()} ${quarantined} ${standing}`,
    parse: parseExactly,
  });

export const proposedSchema = ({ key, latest, held }: Api.Asset) =>
  live<Api.ProposedSchema>(`/schema/${escaped(key)}`, { version: `${activeDeployment()} ${latest} ${held}` });

export const diff = ({ key, latest, held }: Api.Asset, rowKey: string[]) =>
  live<Api.Diff>(withQuery(`/diff/${escaped(key)}`, { key: rowKey.join(",") }), {
    version: `${activeDeployment()} ${latest} ${held}`,
    parse: parseExactly,
  });

export const preview = (key: string, materialization: string, range: Range) =>
  live<Api.Preview>(withQuery(`/preview/${escaped(key)}`, { materialization, ...range }), {
    version: activeDeployment(),
    smooth: true,
  });

export const runs = (range: Range) =>
  live<Api.BriefRun[]>(withQuery("/runs", { brief: "true", ...range }), { every: CALM / 2, smooth: true });

export const run = (id: string) =>
  live<Api.RunDetail>(`/runs/${escaped(id)}`, { every: BUSY, until: ({ status }) => status !== "running" });

export const logs = ({ id, status }: Api.Run, asset: string | null, range: Range) =>
  live<Api.LogLine[]>(withQuery(`/runs/${id}/logs`, { asset, ...range }), {
    every: status === "running" ? BUSY : undefined,
    // The last lines are written as the run ends.
    version: status,
    smooth: true,
  });

export const deployments = (range: Range) =>
  live<Api.Deployment[]>(withQuery("/deployments", { ...range }), { every: CALM, smooth: true });

export const deployment = (id: string) =>
  live<Api.Deployment & { changes: Api.Changes }>(`/deployments/${escaped(id)}`, {
    version: activeDeployment(),
    smooth: true,
  });
