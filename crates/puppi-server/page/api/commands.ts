/** Everything that the page can change. */

import { request } from "./http.ts";
import { refresh } from "./live.ts";
import { escaped } from "./paths.ts";
import type { Activation, Forecast, Released, RolledBack } from "./shapes.ts";

async function post<Outcome>(path: string, body: object): Promise<Outcome> {
  try {
    return JSON.parse((await request(path, body)).text || "null");
  } finally {
    // A refusal often means that the page was behind.
    refresh();
  }
}

/** Asks what a change would do, or for just the change that was shown. */
export type Consent = { dry_run: true } | { expect: string };

export const startRun = (options: {
  selectors: string[];
  force?: boolean;
  full_refresh?: boolean;
  adopt?: boolean;
  reread?: string[];
}) => post<{ id: string }>("/runs", options);

export const cancelRun = (id: string) => post<unknown>(`/runs/${id}/cancel`, {});

/** `id` is the write that was shown. The server refuses if another has taken its place. */
export const release = (
  key: string,
  options: { id: string; reason?: string; waive: string[]; drop_offending: boolean; cast: boolean; as?: string },
  consent: Consent,
) => post<Released>(`/release/${escaped(key)}`, { ...options, ...consent });

export const reject = (key: string, options: { id: string; reason?: string }) =>
  post<{ waiting: number }>(`/reject/${escaped(key)}`, options);

export const rollback = (key: string, to: string | undefined, consent: Consent) =>
  post<RolledBack>(`/rollback/${escaped(key)}`, { to, ...consent });

export const forecast = async (id: string): Promise<Forecast> =>
  JSON.parse((await request(`/deployments/${escaped(id)}/forecast`)).text);

export const activate = (id: string, expect: string) => post<Activation>(`/deployments/${id}/activate`, { expect });
