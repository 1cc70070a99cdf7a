/** What the API answers. Times are RFC 3339. */

export interface Project {
  name: string | null;
  version: string;
  deployment: string | null;
}

export interface Check {
  name: string;
  severity: "block" | "warn";
  result: "pass" | "fail" | "not_run";
  detail: string | null;
  waived?: boolean;
}

export interface Asset {
  key: string;
  staleness: "missing" | "current" | "stale";
  stale_reason: string | null;
  quarantined: boolean;
  latest: string | null;
  /** The held write that awaits a decision first, and all of them. */
  held: string | null;
  held_writes: string[];
  held_files: string[];
  /** How many delivered files wait behind a held one. */
  waiting: number;
  /** The last attempt, if it failed. */
  failure: { run: string; status: "failed" | "blocked"; error: string } | null;
  quarantined_by: string[];
  warnings: string[];
  held_by: string[];
  rows: number | null;
  built_at: string | null;
  role: "source" | "model" | "destination";
  producer: string;
  inputs: string[];
  incremental: boolean;
  schedule: string | null;
}

export interface Column {
  name: string;
  type: string;
}

export interface DeclaredColumn extends Column {
  nullable?: boolean;
  optional?: boolean;
  renamed_from?: string[];
}

export interface Materialization {
  id: string;
  rows: number;
  quarantined: boolean;
  columns: Column[];
  checks: Check[];
  created_at: string;
  run: string | null;
  published: boolean;
  batch: number | null;
  cursor: string | null;
  /** The delivered files that it was held for. */
  files: string[];
  mismatches: string[];
}

export type AssetEvent = { at: string; by: string; materialization: string } & (
  | { event: "published"; run: string | null; replaced: string | null; checks: Check[] }
  | { event: "held"; run: string | null; checks: Check[] }
  | { event: "hold_ended"; run: string }
  | { event: "rejected"; reason: string | null }
  | { event: "quarantined" | "rechecked"; deployment: string; contract: Check | null }
  | { event: "cleared"; deployment: string }
  | { event: "derived"; from: string; dropped: number }
  | { event: "released"; replaced: string | null; reason: string | null; waived: Check[] }
  | { event: "rolled_back"; replaced: string }
  | { event: "removed" }
);

export interface AssetDetail extends Asset {
  description: string | null;
  declared_at: string;
  delivers_to: string | null;
  schema: DeclaredColumn[] | null;
  materializations: Materialization[];
  history: AssetEvent[];
}

export interface Case {
  key: string;
  materialization: string;
  state: "held" | "quarantined";
  since: string;
  rows: number;
  files: string[];
  checks: Check[];
  downstream: string[];
}

/** Something that puppi can do about an error. */
export type Action =
  | { type: "list_assets" | "list_deployments" | "list_runs" | "list_quarantine" }
  | {
      type: "show_asset" | "show_schema" | "show_quarantine" | "run_with_inputs" | "rollback" | "rollback_to";
      key: string;
    }
  | { type: "show_run"; id: string }
  | { type: "run"; selector: string | null; force: boolean; full_refresh: boolean; adopt: boolean }
  | { type: "reread"; key: string; file: string }
  | {
      type: "release";
      key: string;
      id: string | null;
      with_reason: boolean;
      waive: string[];
      drop_offending: boolean;
      cast: boolean;
      as: "replace" | "append" | null;
    }
  | { type: "reject"; key: string; id: string | null }
  | { type: "run_locally" | "deploy" | "init" | "migrate" | "restore" | "verify" | "gc" | "adopt_storage" };

/** One step of a hint. With an action, the text says what that does. */
export interface Step {
  action: Action | null;
  text: string;
}

export interface Finding extends Omit<Check, "name"> {
  check: string;
  count: number | null;
  rows: Record<string, unknown>[];
  places: string[];
  columns: string[];
  steps: Step[];
  query: string | null;
}

export interface Evidence {
  materialization: string;
  rows: number;
  findings: Finding[];
  /** What can be done about the write, if it awaits a decision. */
  steps: Step[];
}

export interface ProposedSchema {
  materialization: string;
  /** The `schema` option, ready to paste. */
  declaration: string;
}

export interface Profile {
  type: string;
  nulls: number;
  min: unknown;
  max: unknown;
}

export interface RowDiff {
  key: string[];
  added: number;
  removed: number;
  changed: number;
  unchanged: number;
  samples: {
    change: "added" | "removed" | "changed";
    key: unknown[];
    cells: { column: string; before: unknown; after: unknown }[];
  }[];
}

export interface Diff {
  before: { materialization: string; rows: number; held: boolean };
  after: { materialization: string; rows: number; held: boolean };
  columns: { name: string; before: Profile | null; after: Profile | null }[];
  by_key: RowDiff | null;
}

export interface Preview {
  materialization: string;
  total: number;
  offset: number;
  columns: Column[];
  rows: (string | null)[][];
}

export type RunStatus = "running" | "success" | "failed" | "cancelled" | "interrupted";
export type AttemptStatus = RunStatus | "failed_by_check" | "blocked" | "skipped";

export interface Attempt {
  asset: string;
  status: AttemptStatus;
  materialization: string | null;
  rows: number | null;
  batch: number | null;
  /** For an incremental file source, what became of its files. */
  files?: { published: number; held: string[]; waiting: number };
  delivered?: boolean;
  error: string | null;
  /** The hint that `error` ends with, if it has an action. */
  steps: Step[];
  checks: Check[];
  number: number;
  started_at: string;
  finished_at: string | null;
}

export interface Run {
  id: string;
  deployment: string;
  status: RunStatus;
  selectors: string[];
  trigger: "cli" | "api" | "schedule";
  started_at: string;
  finished_at: string | null;
}

export type AttemptCounts = Partial<Record<AttemptStatus, number>>;

export interface BriefRun extends Run {
  counts: AttemptCounts;
}

export interface RunDetail extends Run {
  attempts: Attempt[];
}

export interface LogLine {
  asset: string;
  attempt: number;
  at: string;
  level: "debug" | "info" | "warn" | "error";
  message: string;
}

export interface Deployment {
  id: string;
  active: boolean;
  created_at: string;
  created_by: string;
  assets: number;
}

export interface SchemaChange {
  column: string;
  before: string | null;
  after: string | null;
  breaking: boolean;
}

export interface Changes {
  added: string[];
  removed: string[];
  changed: { key: string; schema: SchemaChange[] }[];
}

/** What a change does, or would do. */
export interface Effects {
  fingerprint: string;
}

export interface Released extends Effects {
  latest: string;
  rows: number;
  dropped: number;
  waived: Check[];
  waiting: number;
  warnings: string[];
  downstream: string[];
}

export interface RolledBack extends Effects {
  latest: string;
  replaced: string;
  rows: number;
  written_at: string;
  checks: Check[];
  files: string[];
  downstream: string[];
}

export interface Activation extends Effects {
  quarantined: string[];
  cleared: string[];
  still_quarantined: string[];
  mismatches: { key: string; materialization: string; check: Check; dependents: string[] }[];
}

export interface Forecast extends Activation, Changes {
  unplannable: { key: string; error: string }[];
  compared: number;
  not_compared: string[];
}

export interface Schedule {
  asset: string;
  schedule: string;
  next: string | null;
  last_run: string | null;
}

export interface Point {
  x: number;
  y: number;
}

export interface Box extends Point {
  width: number;
  height: number;
}

export interface Layout {
  width: number;
  height: number;
  nodes: (Box & { key: string })[];
  edges: { from: string; to: string; points: Point[] }[];
}
