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

/** One column in the long form of a schema. */
export interface Column {
  /** The column's name. Names are case-sensitive. */
  readonly name: string;
  /** The column's type, such as `"integer"` or `"timestamp"`. */
  readonly type: ColumnType;
  /** Allows nulls. The column itself must still be present. */
  readonly nullable?: boolean;
  /** Allows nulls, and allows the column to be left out. A column that is left out reads as nulls. */
  readonly optional?: boolean;
  /** The column's other names. Stored rows and files that have one of them read as this column. */
  readonly renamedFrom?: string | readonly string[];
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
  /** The key that the asset was declared with. */
  readonly key: string;
  /** Tells the editor the type of a row. It has no value at run time. */
  readonly row?: R;
}

/** In a template string, a table is its quoted SQL name. */
export interface TableName {
  toString(): string;
}

/** An asset's rows. In a template string it becomes the table's quoted SQL name. */
export interface Table<R = Row> extends TableName {
  /** Loads all the rows into memory, in stored order. */
  rows(): Promise<R[]>;
  /** Streams the rows in stored order, a few thousand at a time. */
  batches(): AsyncIterable<R[]>;
}

export type LogLevel = "debug" | "info" | "warn" | "error";

/** What `run` and custom checks can both do. */
export interface Context {
  /**
   * Returns another asset as a table, as it was published when this attempt began. Passing a literal key, or the
   * value that `source` or `model` returned, also declares the dependency.
   */
  input<R = Row>(asset: string | Asset<R>): Table<R>;
  /** Runs read-only SQL over this asset's inputs. The values in `params` are bound to `$1`, `$2` and so on. */
  query<R = Row>(sql: string, params?: readonly unknown[]): Promise<{ rows: R[] }>;
  /** Adds a line to the attempt's log, as `console.log` does. The level is `debug`, `info`, `warn` or `error`. */
  log(message: unknown, level?: LogLevel): void;
  /**
   * Reads a variable from the environment or `.env`, and masks its value in logs and errors. Throws if the variable
   * is not set and there is no fallback.
   */
  env(name: string, fallback?: string): string;
  /** Aborts when the run is cancelled or the attempt times out. The process is killed half a second later. */
  readonly signal: AbortSignal;
}

/** What the cursor column `C` of schema `S` reads as. */
export type CursorOf<S, C> = [S] extends [undefined]
  ? number | string | Date
  : C extends keyof ReadRow<S>
    ? NonNullable<ReadRow<S>[C]>
    : number | string | Date;

/** One hour, day or month of a partitioned asset. */
export interface Partition {
  /** Such as `"2025-03-05T14"`, `"2025-03-05"` or `"2025-03"`, in the asset's time zone. */
  readonly name: string;
  /** Its first moment, which SQL has as `$from`. */
  readonly from: Date;
  /** The first moment after it, which SQL has as `$to`. */
  readonly to: Date;
}

export interface RunContext<S = undefined, Cursor = number | string | Date> extends Context {
  /**
   * The watermark of an incremental asset: the greatest published value of its `cursor` column. It is null on the
   * first run.
   */
  readonly cursorFrom: Cursor | null;
  /** The rows that this asset has published. It is null on the first run, and when the asset is built from nothing. */
  readonly latest: Table<ReadRow<S>> | null;
  /** The partition to build, for an asset that declares `partition`. */
  readonly partition: Partition;
  /**
   * Writes one row or an array of rows. Changing a row after the call has no effect. Bad values are not rejected
   * here, because the checks run after the write.
   */
  emit<R extends EmittedRow<S>>(rows: R | readonly R[]): Promise<void>;
}

export interface CheckContext<S = undefined> extends Context {
  /**
   * The rows that were written. Above 100,000 rows this is a view that acts as a read-only array and loads a page at
   * a time, so reading a row twice can give two different objects.
   */
  readonly rows: readonly ReadRow<S>[];
  /** The same rows as a table, to use in `ctx.query` or to stream with `.batches()`. */
  readonly output: Table<ReadRow<S>>;
}

/** SQL text is fixed at deploy, so this context can only name tables. */
export interface SqlContext {
  /** Returns the quoted SQL name of another asset, and declares the dependency. */
  input(asset: string | Asset<unknown>): TableName;
  /** The SQL name of the rows that this asset has published. On the first run it has no rows, and the declared columns. */
  readonly latest: TableName;
}

export interface RuleContext extends SqlContext {
  /** In a rule, the SQL name of the rows that are being checked. */
  readonly output: TableName;
}

/** What a custom check returns. */
export interface Verdict {
  /** Whether the rows passed the check. */
  readonly result: "pass" | "fail";
  /** A message to show with the result. It is kept on a pass too. */
  readonly detail?: string | null | undefined;
}

/** A number and a unit, such as `"90s"`, `"10m"`, `"24h"` or `"30d"`. */
export type Duration = string;

export interface CheckOptions {
  /**
   * What a failure does. `"block"`, the default, holds the write back. `"warn"` records the failure and publishes the
   * write.
   */
  readonly severity?: "block" | "warn";
}

export interface RowCheckOptions extends CheckOptions {
  /** The share of rows that may fail before the check does, from 0 (the default) to 1. */
  readonly tolerance?: number;
}

export interface TableCheckOptions extends CheckOptions {
  /** In an incremental asset, whether to check the whole table (the default) or only the new batch. */
  readonly scope?: "table" | "batch";
}

export interface UniqueCheck extends TableCheckOptions {
  /** The column, or the combination of columns, that must be unique. A key that contains a null passes. */
  readonly columns: string | readonly string[];
}

export type RuleCheck = RowCheckOptions &
  (
    | {
        /** A SQL condition, such as `"total >= 0"`. A row fails if it is false, and passes if it is true or null. */
        readonly expect: string;
      }
    | {
        /** Returns a query that selects the bad rows from `ctx.output`. */
        readonly sql: (ctx: RuleContext) => string;
      }
  );

export type ReferencesCheck = RowCheckOptions & {
  /** The asset in which to look keys up. It becomes an input of this asset. */
  readonly asset: string | Asset<unknown>;
} & (
    | {
        /** The column to match in the other asset. The name that you give the check is the column in this asset. */
        readonly column: string;
      }
    | {
        /** For a composite key, maps each column in this asset to its column in the other asset. */
        readonly columns: Readonly<Record<string, string>>;
      }
  );

export interface VolumeCheck extends TableCheckOptions {
  /** The fewest rows allowed. */
  readonly min?: number;
  /** The most rows allowed. */
  readonly max?: number;
  /** How far the row count may fall below the published one. `0.2` allows 20% fewer rows. */
  readonly maxDrop?: number;
  /** How far the row count may rise above the published one. `1` allows twice as many rows. */
  readonly maxGrowth?: number;
}

export interface FreshnessCheck extends CheckOptions {
  /** The timestamp or date column to look at. A date counts from midnight UTC. */
  readonly column: string;
  /** How old the column's newest value may be, such as `"24h"`. */
  readonly maxAge: Duration;
}

export interface DriftCheck extends CheckOptions {
  /** The columns to watch, beside the row count. The default is all of them. */
  readonly columns?: string | readonly string[];
  /** How small a change fails. The default is `"medium"`, which is 1. At 2, the expected ranges are half as wide. */
  readonly sensitivity?: "low" | "medium" | "high" | number;
}

/** How many offending rows may be set aside. Past either limit, the write is held. */
export interface SetAsideLimits {
  /** The greatest share of a write, a batch or a delivered file, from 0 to 1. */
  readonly maxShare?: number;
  /** The greatest number of its rows. */
  readonly maxRows?: number;
}

export interface CustomCheck<S = undefined> extends CheckOptions {
  /** Examines the rows that were written, and returns a verdict. If it throws, the attempt fails. */
  run(ctx: CheckContext<S>): Verdict | Promise<Verdict>;
}

export interface Checks<S = undefined> {
  /** Sets the severity of the check against `schema`. That check runs even if you leave this out. */
  readonly schema_contract?: CheckOptions;
  /** Fails if two rows have the same key. Give a list to check several keys. */
  readonly unique?: UniqueCheck | readonly UniqueCheck[];
  /** SQL conditions that the rows must meet, each under a name of your choice. */
  readonly rules?: Readonly<Record<string, RuleCheck>>;
  /** Foreign keys, each under the name of its column. Fails if the other asset lacks a key. Nulls pass. */
  readonly references?: Readonly<Record<string, ReferencesCheck>>;
  /** Fails if there are too few or too many rows. */
  readonly volume?: VolumeCheck;
  /** Fails if the newest value of a column is too old, or if the column has no value. */
  readonly freshness?: FreshnessCheck;
  /** Fails if a write is unlike those that were published before it. It learns from the first 14. */
  readonly drift?: DriftCheck;
  /** Checks that you write as functions, each under a name of your choice. */
  readonly custom?: Readonly<Record<string, CustomCheck<S>>>;
}

/** Which old writes `puppi gc` keeps. A write stays if either option covers it. */
export interface Retention {
  /** Keeps this many of the newest writes. */
  readonly keep?: number;
  /** Keeps every write that is younger than this, such as `"30d"`. */
  readonly maxAge?: Duration;
}

/** How to read a file source. puppi detects whatever you leave out, and logs anything unusual that it finds. */
export interface FileOptions {
  /** A path or a glob, relative to the project's folder, or an `s3://bucket/key` address. */
  readonly path: string;
  /** The file's format. If the file's first bytes identify a format, they win over this option. */
  readonly format?: "csv" | "tsv" | "jsonl" | "json" | "parquet" | "xlsx";
  /** The one ASCII character that separates cells, such as `";"`. */
  readonly delimiter?: string;
  /** The character around a quoted cell, or `false` for a file that quotes nothing. The default is `"`. */
  readonly quote?: string | false;
  /** The character that comes before a quote inside a cell, such as `"\\"`. By default such a quote is written twice. */
  readonly escape?: string;
  /** With `false`, the spaces around an unquoted cell are kept. */
  readonly trim?: boolean;
  /** The text encoding, by a name that browsers know, such as `"windows-1252"`. The default is UTF-8. */
  readonly encoding?: string;
  /** How many lines, or rows of a sheet, to skip above the header. */
  readonly skip?: number;
  /** For a file with no header: a list of column names, or `false` to use the schema's names in order. */
  readonly header?: boolean | readonly string[];
  /**
   * The sheet's name, or its position counted from 1. The default is the first visible sheet that names the most
   * declared columns.
   */
  readonly sheet?: string | number;
  /**
   * How dates are written, such as `"DD/MM/YYYY"`, `"M/D/YY HH:mm"` or `"%d.%m.%y"`, or a list of such formats.
   * An object gives each column its own.
   */
  readonly dateFormat?: ByColumn;
  /** The character before a number's fraction. In CSV, setting it also allows thousands separators. */
  readonly decimalMark?: "." | ",";
  /** Cell values that mean null, such as `["NA"]`. An object gives each column its own. */
  readonly nulls?: ByColumn;
  /** Adds a column with this name, which holds the path of the file that each row came from. */
  readonly fileColumn?: string;
  /**
   * For an incremental source, what a file is that has changed since it was read: a correction that replaces its rows,
   * or a new delivery to append. By default it is held until you say which.
   */
  readonly onChange?: "replace" | "append";
  /** For an incremental source, whether the files after a held one wait for it, which is the default, or continue. */
  readonly onHold?: "wait" | "continue";
  /** Passes over files that changed more recently than this, such as `"30s"`, since they may still be arriving. */
  readonly settle?: Duration;
}

/** One value or a list, for every column or by column name. `"*"` stands for the columns that are not named. */
export type ByColumn = string | readonly string[] | { readonly [column: string]: string | readonly string[] };

/** A variable from the environment or `.env`, read when it is needed. Only its name is deployed. */
export interface Env {
  readonly $env: string;
}

export interface PostgresSource {
  /**
   * The connection URL, such as `postgres://user@host/database?sslmode=require`. A URL that contains a password must
   * come from `env("NAME")`.
   */
  readonly url: string | Env;
  /**
   * The query, which PostgreSQL runs in a read-only transaction. An incremental source can use `$cursorFrom` in it.
   */
  readonly query: string;
  /**
   * For an incremental source, how long after its cursor value a row may be committed. By default puppi goes by the
   * transactions that are open, and takes one that it may not see to be an hour old.
   */
  readonly lookback?: Duration;
}

/** Whose values SQL gives: PostgreSQL's, or DuckDB's where those differ. */
export type Dialect = "postgres" | "duckdb";

/** Where SQL assets and built-in checks run: on this machine, or on a Ballista cluster. */
export type Compute =
  | "local"
  | {
      /** The address of a Ballista scheduler, such as `"df://scheduler:50050"`. */
      readonly ballista: string | Env;
    };

export type Schedule =
  | {
      /** A cron pattern of five fields, such as `"30 6 * * 1-5"`, or of six fields with the seconds first. */
      readonly cron: string;
      /** The time zone of `cron`, such as `"Europe/Paris"`. The default is UTC. */
      readonly timezone?: string;
    }
  | {
      /** A fixed interval, counted from the start of 1970. So `"15m"` fires on each quarter hour. */
      readonly every: Duration;
    };

/** What every kind of asset may declare. */
export interface CommonOptions {
  /** The asset's name, such as `"core/customer"`. It has segments of letters, digits, `_` and `-`, joined by `/`. */
  readonly key: string;
  /** A note for people, which `puppi assets KEY` shows. Editing it makes nothing stale. */
  readonly description?: string;
  /** Labels by which a command selects it, as in `puppi run tag:hourly`. */
  readonly tags?: readonly string[];
  /** Builds the asset in every run, even if its code and inputs have not changed. */
  readonly always?: boolean;
  /** How long one attempt may take, including its checks, such as `"10m"`. */
  readonly timeout?: Duration;
  /**
   * How many more times to try after a failure that might pass, such as a lost connection. The first wait is 0.5 s,
   * and it doubles each time, up to a minute. A held write is not retried, nor is SQL that does not parse or plan.
   */
  readonly retries?: number;
  /** When `puppi serve` runs this asset and everything downstream of it. */
  readonly schedule?: Schedule;
}

export interface Partitioning {
  /** The length of a partition. */
  readonly by: "hour" | "day" | "month";
  /** The timestamp or date column that says which partition a row is in. */
  readonly column: string;
  /** The first partition, such as `"2025-01-01"`. */
  readonly start: string;
  /** The last partition. By default a run builds up to the last one that has ended. */
  readonly end?: string;
  /** The time zone whose clocks divide the partitions, such as `"Europe/Paris"`. The default is UTC. */
  readonly timezone?: string;
  /** How many of the newest partitions each run builds again, for rows that come late. The default is 0. */
  readonly lookback?: number;
  /** Whether each run also builds the partition that has not ended yet. */
  readonly current?: boolean;
}

export interface AssetOptions<S, C> extends CommonOptions {
  /** The contract: the columns and types that every write must have. */
  readonly schema?: S;
  /** The path of an Open Data Contract Standard file, from which to take the schema and checks. */
  readonly contract?: string;
  /** Publishes a write without the rows that break the contract, a rule, a reference or a key, and keeps those apart. */
  readonly setAside?: SetAsideLimits;
  /** More checks that every write must pass before it is published. */
  readonly checks?: Checks<NoInfer<S>>;
  /**
   * `"full"`, the default, replaces the table on each run. `"incremental"` adds each run's rows to it. `"history"`
   * keeps each version of each row, with `valid_from` and `valid_to`.
   */
  readonly mode?: "full" | "incremental" | "history";
  /**
   * The watermark column of an incremental asset. Your code gets its greatest published value as `ctx.cursorFrom`, or
   * as `$cursorFrom` in SQL. Every incremental asset needs one, except a file source. In a history table, it gives
   * each version its `valid_from`.
   */
  readonly cursor?: C;
  /** Makes an incremental asset upsert: a new row replaces the stored row that has the same key. A history table needs one. */
  readonly primaryKey?: string | readonly string[];
  /** The column of a soft delete. A row in which it is true, or is a time, removes its `primaryKey`. */
  readonly deleted?: string;
  /** A query of the keys that still exist. Rows with any other `primaryKey` are removed. */
  readonly existingKeys?: string | ((ctx: SqlContext) => string);
  /** Builds, checks and publishes the table one hour, day or month at a time. */
  readonly partition?: Partitioning;
  /**
   * What a change of code does to the stored rows of an incremental, history or partitioned asset. The default is
   * `"rebuild"` for an incremental model, and `"keep"` for the others.
   */
  readonly onCodeChange?: "rebuild" | "keep";
  /** Where this asset's SQL and built-in checks run. It overrides the project's `compute`. */
  readonly compute?: Compute;
  /** The dialect of this asset's query, its rules and `ctx.query`. It overrides the project's `dialect`. */
  readonly dialect?: Dialect;
  /** Inputs that puppi cannot find in the code, such as a key that is computed at run time. */
  readonly deps?: readonly (string | Asset<unknown>)[];
  /** Which old writes of this asset `puppi gc` keeps. It overrides the project's `retention`. */
  readonly retention?: Retention;
}

interface ByScript<S, C> {
  /** A function that emits, returns or yields the rows. It must await all its work before it returns. */
  readonly run: (ctx: RunContext<NoInfer<S>, NoInfer<CursorOf<S, C>>>) => unknown;
  readonly sql?: never;
  readonly file?: never;
  readonly postgres?: never;
}

interface BySql {
  /** A SQL query, or a function that returns one. The text is fixed when you deploy. */
  readonly sql: string | ((ctx: SqlContext) => string);
  readonly run?: never;
  readonly file?: never;
  readonly postgres?: never;
}

interface ByFile {
  /** For a source, the files to read: a path, a glob, or an object with a `path` and more options. */
  readonly file: string | FileOptions;
  readonly run?: never;
  readonly sql?: never;
  readonly postgres?: never;
}

interface ByPostgres {
  /** For a source, the PostgreSQL query to read. */
  readonly postgres: PostgresSource;
  readonly run?: never;
  readonly sql?: never;
  readonly file?: never;
}

interface ToFile {
  /** The file to write: a path, or an object with a `path` and more options. */
  readonly file:
    | string
    | {
        /** A path relative to the project's folder, or an `s3://bucket/key` address. */
        readonly path: string;
        /** The format to write. By default, the path's extension decides. */
        readonly format?: "csv" | "jsonl" | "json" | "parquet";
        /**
         * In CSV, puts an apostrophe before text that a spreadsheet would run as a formula. It is on by default. Set
         * it to `false` for a file that only programs read.
         */
        readonly escapeFormulas?: boolean;
      };
  /** A file is always replaced whole. */
  readonly write?: "replace";
  readonly postgres?: never;
  readonly delta?: never;
}

interface ToDelta {
  /** The Delta Lake table to keep equal to the input: a folder, or an `s3://bucket/prefix` address. */
  readonly delta: string;
  readonly file?: never;
  readonly postgres?: never;
}

type ToPostgres = {
  /** The PostgreSQL table to write. */
  readonly postgres: {
    /** The connection URL. A URL that contains a password must come from `env("NAME")`. */
    readonly url: string | Env;
    /** The table, as `name` or `schema.name`, spelt exactly as it is in PostgreSQL. */
    readonly table: string;
    /** The table's schema. If you set this, a dot in `table` is part of the table's name. */
    readonly schema?: string;
  };
  /** What happens when the rows have a column that the table lacks. The default is `"fail"`. */
  readonly onNewColumn?: "fail" | "add";
  readonly file?: never;
  readonly delta?: never;
} & (
  | {
      /** `"replace"`, the default, replaces the table's rows. `"append"` inserts each new batch once. */
      readonly write?: "replace" | "append";
      readonly primaryKey?: never;
    }
  | {
      /** `"merge"` upserts the rows by `primaryKey`. */
      readonly write: "merge";
      /** The columns on which `"merge"` matches rows. The other modes do not take it. */
      readonly primaryKey: string | readonly string[];
    }
);

export type DestinationOptions = CommonOptions & {
  /** The asset whose published rows are delivered. */
  readonly from: string | Asset<unknown>;
} & (ToFile | ToPostgres | ToDelta);
export type SourceOptions<S = undefined, C = string> = AssetOptions<S, C> &
  (ByScript<S, C> | BySql | ByFile | ByPostgres);
export type ModelOptions<S = undefined, C = string> = AssetOptions<S, C> & (ByScript<S, C> | BySql);

export interface Config {
  /** The project's name, which the web page shows. */
  readonly name?: string;
  /** The file that declares the assets. The default is `src/pipeline.ts`. */
  readonly entry?: string;
  /** Which old writes `puppi gc` keeps, for assets that do not say. By default it keeps them all. */
  readonly retention?: Retention;
  /** The URL of a PostgreSQL database that holds the project's history. The default is a file in `.puppi/`. */
  readonly catalog?: string | Env;
  /** Where the data files go, as `s3://bucket/prefix`. The default is a folder in `.puppi/`. */
  readonly storage?: string | Env;
  /** Where SQL assets and built-in checks run, for assets that do not say. The default is `"local"`. */
  readonly compute?: Compute;
  /** The dialect of `puppi query`, and of assets that do not say. The default is `"postgres"`. */
  readonly dialect?: Dialect;
  /** Sends an alert when a write is held, a table is quarantined or an asset fails, and when that ends. */
  readonly notify?: {
    /** The URL to post alerts to, such as a Slack incoming webhook. */
    readonly webhook: string | Env;
  };
}

/** Declares an asset that brings data in. Every run builds it. */
export declare function source<const S extends Schema | undefined = undefined, const C extends string = string>(
  options: SourceOptions<S, C>,
): Asset<ReadRow<S>>;

/** Declares an asset made from other assets. A run skips it when its code and inputs are unchanged. */
export declare function model<const S extends Schema | undefined = undefined, const C extends string = string>(
  options: ModelOptions<S, C>,
): Asset<ReadRow<S>>;

/** Declares a delivery of an asset's published rows to a file, a PostgreSQL table or a Delta table. */
export declare function destination(options: DestinationOptions): void;

/** Refers to a variable in the environment or `.env`. Only its name is deployed, so use it for secrets. */
export declare function env(name: string): Env;

/** Declares the project's settings. Make it the default export of `puppi.config.ts`. */
export declare function defineConfig(config: Config): Config;
