/** What `ctx.emit` takes for each declared type. */
export interface EmittedValues {
  string: string;
  integer: number | bigint;
  float: number | bigint;
  boolean: boolean;
  /** A `Date`, or an RFC 3339 string. */
  timestamp: Date | string;
  /** `YYYY-MM-DD`, or a `Date` at midnight UTC. */
  date: string | Date;
  /** A string such as `"12.30"`, or a whole number. */
  decimal: string | number | bigint;
  binary: Uint8Array;
  json: NonNullable<unknown>;
  /** `HH:MM:SS`, with an optional fraction. */
  time: string;
  /** An ISO 8601 duration. */
  interval: string;
}

/** What each declared type reads back as. */
export interface ReadValues {
  string: string;
  /** A `bigint` in the rare case that it is beyond `Number.MAX_SAFE_INTEGER`. */
  integer: number;
  float: number;
  boolean: boolean;
  timestamp: Date;
  date: string;
  decimal: string;
  binary: Uint8Array;
  json: NonNullable<unknown>;
  time: string;
  interval: string;
}

export type TypeName = keyof ReadValues;
export type ColumnType = TypeName | `${TypeName}|null` | `${TypeName} | null`;

export interface Column {
  readonly name: string;
  readonly type: ColumnType;
  readonly nullable?: boolean;
  /** Nullable, and may be absent altogether. */
  readonly optional?: boolean;
}

/** A schema from a library such as zod 4. It describes the columns; puppi does not call its parser. */
export interface StandardSchema<Output = unknown> {
  readonly "~standard": {
    readonly types?: { readonly output: Output } | undefined;
    readonly jsonSchema: unknown;
  };
}

export type Schema = { readonly columns: readonly Column[] } | { readonly [name: string]: ColumnType } | StandardSchema;

/** A row of a table whose columns the editor does not know. */
export type Row = Record<string, unknown>;

type Values = Record<TypeName, unknown>;
type ValueOf<T, V extends Values> = T extends TypeName
  ? V[T]
  : T extends `${infer Name extends TypeName}${"|null" | " | null"}`
    ? V[Name] | null
    : never;
type CellOf<C extends Column, V extends Values> =
  ValueOf<C["type"], V> | (C extends { readonly nullable: true } | { readonly optional: true } ? null : never);
type RowOfColumns<C extends Column, V extends Values> = {
  [One in C as One extends { readonly optional: true } ? never : One["name"]]: CellOf<One, V>;
} & {
  [One in C as One extends { readonly optional: true } ? One["name"] : never]?: CellOf<One, V> | undefined;
};
type RowOf<S, V extends Values, Unknown> = [S] extends [undefined]
  ? Unknown
  : S extends StandardSchema<infer Output>
    ? Output
    : S extends { readonly columns: readonly (infer C extends Column)[] }
      ? RowOfColumns<C, V>
      : { -readonly [Name in keyof S]: ValueOf<S[Name], V> };

/** A row that satisfies schema `S`. It may have other columns too. */
export type EmittedRow<S> = RowOf<S, EmittedValues, object>;
/** A row of an asset with schema `S`, as it reads back. */
export type ReadRow<S> = RowOf<S, ReadValues, Row>;

/** A declared asset. Pass it to `ctx.input` to read it with its column types. */
export interface Asset<R = Row> {
  readonly key: string;
  /** Carries the row type; it has no value. */
  readonly row?: R;
}

/** In a template string, a table is its quoted SQL name. */
export interface TableName {
  toString(): string;
}

export interface Table<R = Row> extends TableName {
  /** Every row, in order, in memory. */
  rows(): Promise<R[]>;
  /** Every row, in order, some thousands at a time. */
  batches(): AsyncIterable<R[]>;
}

export type LogLevel = "debug" | "info" | "warn" | "error";

/** What `run` and custom checks can both do. */
export interface Context {
  /** An input's latest, as it was when the attempt began. A literal key here declares the dependency. */
  input<R = Row>(asset: string | Asset<R>): Table<R>;
  /** Read-only SQL over the attempt's inputs, with `$1`, `$2`, ... bound to `params`. */
  query<R = Row>(sql: string, params?: readonly unknown[]): Promise<{ rows: R[] }>;
  log(message: unknown, level?: LogLevel): void;
  /** A secret from the environment or `.env`, masked in logs and errors. Throws if it is unset and has no fallback. */
  env(name: string, fallback?: string): string;
  /** Aborted when the run is cancelled or the attempt times out. */
  readonly signal: AbortSignal;
}

/** What the cursor column `C` of schema `S` reads as. */
export type CursorOf<S, C> = [S] extends [undefined]
  ? number | string | Date
  : C extends keyof ReadRow<S>
    ? NonNullable<ReadRow<S>[C]>
    : number | string | Date;

export interface RunContext<S = undefined, Cursor = number | string | Date> extends Context {
  /** The greatest published value of an incremental asset's cursor, or null at first. */
  readonly cursorFrom: Cursor | null;
  /** Writes rows as they are now. No row is rejected for its values: the checks judge them afterwards. */
  emit<R extends EmittedRow<S>>(rows: R | readonly R[]): Promise<void>;
}

export interface CheckContext<S = undefined> extends Context {
  /** The rows as written. Beyond 100,000 rows they are read a page at a time. */
  readonly rows: readonly ReadRow<S>[];
  /** The same rows, for `ctx.query` or `.batches()`. */
  readonly output: Table<ReadRow<S>>;
}

/** SQL text is fixed at deploy, so this context can only name tables. */
export interface SqlContext {
  input(asset: string | Asset<unknown>): TableName;
}

export interface RuleContext extends SqlContext {
  readonly output: TableName;
}

export interface Verdict {
  readonly result: "pass" | "fail";
  readonly detail?: string | null | undefined;
}

/** A number and a unit, such as `"90s"`, `"10m"`, `"24h"` or `"30d"`. */
export type Duration = string;

export interface CheckOptions {
  /** `block`, the default, holds a write that fails. `warn` records the failure and publishes. */
  readonly severity?: "block" | "warn";
}

export interface RowCheckOptions extends CheckOptions {
  /** The share of rows that may offend, from 0 (the default) to 1. */
  readonly tolerance?: number;
}

export interface TableCheckOptions extends CheckOptions {
  /** What it sees of an incremental write. By default, the whole table. */
  readonly scope?: "table" | "batch";
}

export interface UniqueCheck extends TableCheckOptions {
  readonly columns: string | readonly string[];
}

export type RuleCheck = RowCheckOptions &
  (
    | { /** A SQL predicate that no row may make false. Null passes. */ readonly expect: string }
    | { /** A query that selects the offending rows. */ readonly sql: (ctx: RuleContext) => string }
  );

export type ReferencesCheck = RowCheckOptions & { readonly asset: string | Asset<unknown> } & (
    | { readonly column: string }
    | {
        /** A composite key: each column here, and its column there. */ readonly columns: Readonly<
          Record<string, string>
        >;
      }
  );

export interface VolumeCheck extends TableCheckOptions {
  readonly min?: number;
  readonly max?: number;
  /** A fraction of latest's row count. */
  readonly maxDrop?: number;
  /** A fraction of latest's row count. */
  readonly maxGrowth?: number;
}

export interface FreshnessCheck extends CheckOptions {
  readonly column: string;
  readonly maxAge: Duration;
}

export interface CustomCheck<S = undefined> extends CheckOptions {
  run(ctx: CheckContext<S>): Verdict | Promise<Verdict>;
}

export interface Checks<S = undefined> {
  readonly schema_contract?: CheckOptions;
  readonly unique?: UniqueCheck | readonly UniqueCheck[];
  readonly rules?: Readonly<Record<string, RuleCheck>>;
  readonly references?: Readonly<Record<string, ReferencesCheck>>;
  readonly volume?: VolumeCheck;
  readonly freshness?: FreshnessCheck;
  readonly custom?: Readonly<Record<string, CustomCheck<S>>>;
}

/** What `puppi gc` keeps: the newest `keep` materializations, and any younger than `maxAge`. */
export interface Retention {
  readonly keep?: number;
  readonly maxAge?: Duration;
}

/** Whatever is left out is detected. */
export interface FileOptions {
  /** A path or a glob, from the project's folder or in `s3://`. */
  readonly path: string;
  readonly format?: "csv" | "tsv" | "jsonl" | "json" | "parquet" | "xlsx";
  readonly delimiter?: string;
  readonly encoding?: string;
  /** Lines to pass over before the header. */
  readonly skip?: number;
  /** `false` if there is no header, or the columns' names in its place. */
  readonly header?: boolean | readonly string[];
  /** A sheet's name, or its position from 1. */
  readonly sheet?: string | number;
  /** Such as `"DD/MM/YYYY"`. */
  readonly dateFormat?: string;
  readonly decimalMark?: "." | ",";
  /** Cells that mean null, such as `"NA"`. */
  readonly nulls?: readonly string[];
  /** Adds a column of this name, holding each row's file. */
  readonly fileColumn?: string;
}

/** A variable from the environment or `.env`, read when it is needed. Only its name is deployed. */
export interface Env {
  readonly $env: string;
}

export interface PostgresSource {
  /** `postgres://user:password@host/database?sslmode=require`. With a password, it must come from `env`. */
  readonly url: string | Env;
  /** Runs on the server, read-only. In an incremental source it may use `$cursorFrom`. */
  readonly query: string;
}

/** Where SQL models and built-in checks run: here, or on the cluster at `df://host:50050`. */
export type Compute = "local" | { readonly ballista: string | Env };

export type Schedule =
  | {
      /** Minute, hour, day, month and weekday, such as `"30 6 * * 1-5"`. */
      readonly cron: string;
      /** Such as `"Europe/Paris"`. By default, UTC. */
      readonly timezone?: string;
    }
  | { readonly every: Duration };

/** What every kind of asset may declare. */
export interface CommonOptions {
  /** Segments of letters, digits, `_` and `-`, joined by `/`. */
  readonly key: string;
  readonly description?: string;
  /** Never skip it, even when its code and inputs are unchanged. */
  readonly always?: boolean;
  readonly timeout?: Duration;
  /** How many more times a failed attempt is tried. A held write is not tried again. */
  readonly retries?: number;
  /** When `puppi serve` runs it, and what depends on it. */
  readonly schedule?: Schedule;
}

export interface AssetOptions<S, C> extends CommonOptions {
  /** The contract that every write is checked against. */
  readonly schema?: S;
  readonly checks?: Checks<NoInfer<S>>;
  /** `incremental` adds each run's rows to latest. By default they replace it. */
  readonly mode?: "full" | "incremental";
  /** The column whose greatest value is `ctx.cursorFrom`, and `$cursorFrom` in SQL. */
  readonly cursor?: C;
  /** In an incremental asset, a row replaces the one with the same values in these columns. */
  readonly primaryKey?: string | readonly string[];
  readonly compute?: Compute;
  /** Inputs that no literal `ctx.input("key")` names. */
  readonly deps?: readonly (string | Asset<unknown>)[];
  readonly retention?: Retention;
}

interface ByScript<S, C> {
  /** Emits the rows, or returns or yields them. All its work must have ended when it returns. */
  readonly run: (ctx: RunContext<NoInfer<S>, NoInfer<CursorOf<S, C>>>) => unknown;
  readonly sql?: never;
  readonly file?: never;
  readonly postgres?: never;
}

interface BySql {
  readonly sql: string | ((ctx: SqlContext) => string);
  readonly run?: never;
  readonly file?: never;
  readonly postgres?: never;
}

interface ByFile {
  readonly file: string | FileOptions;
  readonly run?: never;
  readonly sql?: never;
  readonly postgres?: never;
}

interface ByPostgres {
  readonly postgres: PostgresSource;
  readonly run?: never;
  readonly sql?: never;
  readonly file?: never;
}

interface ToFile {
  /** A path from the project's folder or in `s3://`. Its extension gives the format. */
  readonly file:
    | string
    | {
        readonly path: string;
        readonly format?: "csv" | "jsonl" | "json" | "parquet";
        /** In CSV, text that a spreadsheet would run gets an apostrophe first. `false` is for files that only programs read. */
        readonly escapeFormulas?: boolean;
      };
  readonly write?: "replace";
  readonly postgres?: never;
}

type ToPostgres = {
  readonly postgres: {
    readonly url: string | Env;
    /** `name` or `schema.name`, each taken as it is spelt. With `schema`, a dot is part of the name. */
    readonly table: string;
    readonly schema?: string;
  };
  readonly file?: never;
} & (
  | { readonly write?: "replace" | "append"; readonly primaryKey?: never }
  | { readonly write: "merge"; readonly primaryKey: string | readonly string[] }
);

export type DestinationOptions = CommonOptions & { readonly from: string | Asset<unknown> } & (ToFile | ToPostgres);
export type SourceOptions<S = undefined, C = string> = AssetOptions<S, C> &
  (ByScript<S, C> | BySql | ByFile | ByPostgres);
export type ModelOptions<S = undefined, C = string> = AssetOptions<S, C> & (ByScript<S, C> | BySql);

export interface Config {
  readonly name?: string;
  /** The file that declares the assets. By default, `src/pipeline.ts`. */
  readonly entry?: string;
  /** For every asset that sets none. By default every materialization is kept. */
  readonly retention?: Retention;
  /** A PostgreSQL URL. By default the catalog is a file in `.puppi/`. */
  readonly catalog?: string | Env;
  /** `s3://bucket/prefix`. By default the data is in `.puppi/`. */
  readonly storage?: string | Env;
  /** For every asset that sets none. */
  readonly compute?: Compute;
  /** Where to post when a write is held, a latest is quarantined or cleared, or a run fails. */
  readonly notify?: { readonly webhook: string | Env };
}

/** Declares an asset that brings data in. Every run builds it. */
export declare function source<const S extends Schema | undefined = undefined, const C extends string = string>(
  options: SourceOptions<S, C>,
): Asset<ReadRow<S>>;

/** Declares an asset made from other assets. A run skips it when its code and inputs are unchanged. */
export declare function model<const S extends Schema | undefined = undefined, const C extends string = string>(
  options: ModelOptions<S, C>,
): Asset<ReadRow<S>>;

/** Declares a delivery of an asset's latest to a file or a PostgreSQL table. */
export declare function destination(options: DestinationOptions): void;

export declare function env(name: string): Env;

/** The default export of `puppi.config.ts`. */
export declare function defineConfig(config: Config): Config;
