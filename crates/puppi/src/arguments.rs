//! The commands and their options.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueEnum};
use puppi_core::declare::dialect::Dialect;
use puppi_core::declare::incremental::OnChange;
use puppi_core::{DeploymentId, Digest, MaterializationId, RunId};
use puppi_engine::{Consent, DeploymentChoice};

/// Builds tables, checks every write against its contract, and publishes only what passes.
#[derive(Parser)]
#[command(name = "puppi", version, max_term_width = 100)]
#[command(after_help = "Start with `puppi init`, then `puppi run`.")]
pub struct Arguments {
    /// Work as if started in DIR
    #[arg(short = 'C', value_name = "DIR", global = true, help_heading = "Everywhere")]
    pub directory: Option<PathBuf>,
    /// Work in this environment [default: PUPPI_ENV, or else prod]
    #[arg(long, value_name = "NAME", global = true, help_heading = "Everywhere")]
    pub env: Option<String>,
    /// Give a dbt project these variables, as YAML or JSON
    #[arg(long, value_name = "YAML", global = true, help_heading = "Everywhere")]
    pub vars: Option<String>,
    /// Load a dbt project for this target of its profile
    #[arg(long, value_name = "NAME", global = true, help_heading = "Everywhere")]
    pub target: Option<String>,
    /// Print the result as one JSON value
    #[arg(long, global = true, help_heading = "Everywhere")]
    pub json: bool,
    /// Print no progress and no log lines
    #[arg(short, long, global = true, help_heading = "Everywhere")]
    pub quiet: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Start a small working project
    Init {
        /// Where to start it [default: here]
        dir: Option<PathBuf>,
        /// What to declare its assets in
        #[arg(long, default_value = "typescript", value_parser = ["typescript", "python", "sql"])]
        language: String,
        /// Give it a source that reads FILE, with the schema inferred from it
        #[arg(long, value_name = "FILE")]
        from: Option<PathBuf>,
        /// The encoding of that file, such as windows-1252 [default: UTF-8]
        #[arg(long, value_name = "NAME", requires = "from")]
        encoding: Option<String>,
    },
    /// Snapshot the code and activate it, re-checking stored data without running anything
    Deploy {
        /// Store the deployment, and leave the active one as it is
        #[arg(long, conflicts_with_all = ["dry_run", "expect"])]
        no_activate: bool,
        #[command(flatten)]
        consent: ConsentFlags,
    },
    /// List deployments
    Deployments,
    /// Make a deployment the active one
    Activate {
        /// Its id, or `previous` for the one that was active before this one
        #[arg(value_name = "ID|previous", value_parser = target)]
        deployment: DeploymentChoice,
        #[command(flatten)]
        consent: ConsentFlags,
    },
    /// Build assets, and publish those that pass their checks
    Run {
        #[command(flatten)]
        selection: SelectionFlags,
        /// Give readers all of the run's writes at one moment, or none
        #[arg(long, conflicts_with = "local")]
        atomic: bool,
        /// Build assets whose code and inputs have not changed too
        #[arg(long)]
        force: bool,
        /// Build incremental assets from nothing, and deliver everything again
        #[arg(long)]
        full_refresh: bool,
        /// Backfill the partitions from this month, day or hour on, such as 2025-03-01
        #[arg(long, value_name = "PARTITION")]
        from: Option<String>,
        /// Backfill the partitions up to this one, which is included
        #[arg(long, value_name = "PARTITION")]
        to: Option<String>,
        /// Let the destinations named take over a file or table that holds other content
        #[arg(long, conflicts_with = "local")]
        adopt: bool,
        /// Let the source named read a rejected or rolled-back file again; a pattern names several
        #[arg(long, value_name = "FILE")]
        reread: Vec<String>,
        /// Try the working tree's code with all its checks, and store nothing
        #[arg(long)]
        local: bool,
        /// Save the output of a local run in DIR, as Parquet files
        #[arg(long, value_name = "DIR", requires = "local")]
        out: Option<PathBuf>,
        /// How many assets may build at once [default: one for each core, and at least 4]
        #[arg(short, long, value_name = "N")]
        jobs: Option<NonZeroUsize>,
    },
    /// List assets, or show one with its checks and history
    Assets {
        /// The asset to show
        key: Option<String>,
        /// How many events of its history to show
        #[arg(long, value_name = "N", default_value_t = 20)]
        limit: usize,
    },
    /// List past runs, or show one with its attempts
    Runs {
        /// The run to show
        id: Option<RunId>,
        /// How many runs to list
        #[arg(long, value_name = "N", default_value_t = 20)]
        limit: u32,
    },
    /// Stop a run, whichever process has it
    Cancel {
        /// The run to stop
        id: RunId,
    },
    /// Show what a run's attempts logged
    Logs {
        /// The run's id [default: the newest run]
        run: Option<String>,
        /// Only this asset's lines
        key: Option<String>,
    },
    /// Run read-only SQL over "key" (latest), "key@held", "key@rejected", "key@ID" or "key@ENVIRONMENT"
    Query {
        /// The query, or - to read it from standard input
        #[arg(allow_hyphen_values = true)]
        sql: String,
        /// How to print the rows [default: table]
        #[arg(long, value_enum, conflicts_with = "json")]
        format: Option<Format>,
        /// In CSV, put an apostrophe before text that a spreadsheet would run as a formula
        #[arg(long, requires = "format")]
        escape_formulas: bool,
        /// Whose values the SQL gives: postgres or duckdb [default: the project's]
        #[arg(long)]
        dialect: Option<Dialect>,
    },
    /// List what is held, quarantined or set aside, or show one asset's offending rows
    Quarantine {
        /// The asset to examine
        key: Option<String>,
        /// How many offending rows to show for each finding
        #[arg(long, value_name = "N", default_value_t = 10)]
        limit: usize,
        /// Examine this materialization [default: the held write, or else latest]
        #[arg(long, requires = "key")]
        id: Option<MaterializationId>,
        /// Examine this partition, such as 2025-03-05
        #[arg(long, value_name = "PARTITION", requires = "key")]
        partition: Option<String>,
    },
    /// Compare a write with the latest that it replaced, or would replace
    Diff {
        /// The asset to compare
        #[arg(value_name = "KEY")]
        asset: String,
        /// Match rows by these columns, to count those added, removed and changed
        #[arg(long, value_name = "COLUMNS")]
        key: Vec<String>,
        /// Compare this materialization [default: the held write, or else latest]
        #[arg(long)]
        id: Option<MaterializationId>,
        /// How many rows to show for each sort of change
        #[arg(long, value_name = "N", default_value_t = 5)]
        limit: usize,
        /// Compare the writes of this partition, such as 2025-03-05
        #[arg(long, value_name = "PARTITION")]
        partition: Option<String>,
    },
    /// Print a schema ready to paste: one that fits both latest and the held write
    Schema {
        /// The asset to describe
        #[arg(required_unless_present = "all")]
        key: Option<String>,
        /// Save every asset's columns in puppi.columns.json, for dry runs and tests where there is no catalog
        #[arg(long, conflicts_with_all = ["key", "id"])]
        all: bool,
        /// Describe only this materialization
        #[arg(long)]
        id: Option<MaterializationId>,
    },
    /// Run the working tree's checks on the stored data, and change nothing; exits 1 if one blocks
    Check {
        #[command(flatten)]
        selection: SelectionFlags,
    },
    /// Run the unit tests on the working tree; exits 1 if one fails
    Test {
        #[command(flatten)]
        selection: SelectionFlags,
    },
    /// Build what the working tree changes, apart from prod, and show what differs; exits 1 if anything fails
    Review {
        /// How to print the report [default: text]
        #[arg(long, value_enum, conflicts_with = "json")]
        format: Option<ReportFormat>,
    },
    /// Make, list, refresh and delete environments
    Env {
        #[command(subcommand)]
        action: EnvAction,
    },
    /// Give prod an environment's code and its models' writes at one moment, running nothing
    Promote {
        /// The environment to promote
        #[arg(required_unless_present = "undo")]
        name: Option<String>,
        /// Take back the last promotion's code and writes
        #[arg(long, conflicts_with = "name")]
        undo: bool,
        #[command(flatten)]
        consent: ConsentFlags,
    },
    /// Show what an asset's columns come from, and what they feed
    Lineage {
        /// The asset, or one of its columns
        #[arg(value_name = "KEY[.COLUMN]")]
        name: String,
    },
    /// Show each column's statistics, and what `drift` expects
    Profile {
        /// The asset to describe
        key: String,
        /// Describe this materialization [default: latest]
        #[arg(long)]
        id: Option<MaterializationId>,
        /// Describe this partition, such as 2025-03-05
        #[arg(long, value_name = "PARTITION")]
        partition: Option<String>,
    },
    /// Print checks ready to paste, which all of an asset's published history passes
    Suggest {
        /// The asset to find checks for
        key: String,
    },
    /// Exchange contracts in the Open Data Contract Standard
    Contract {
        #[command(subcommand)]
        action: ContractAction,
    },
    /// Print the Parquet files of an asset's latest, one to a line, for other tools to read in place
    Files {
        /// The asset to list
        key: String,
        /// List this materialization [default: latest]
        #[arg(long)]
        id: Option<MaterializationId>,
        /// List the files that were delivered to a source, and what became of each
        #[arg(long, conflicts_with = "id")]
        delivered: bool,
        /// List the files of this partition, such as 2025-03-05
        #[arg(long, value_name = "PARTITION", conflicts_with = "delivered")]
        partition: Option<String>,
    },
    /// Publish the held write, or waive a quarantined latest
    Release {
        /// The asset to release
        key: String,
        /// Accept the write as it is, on record with this reason
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        /// Waive only this check; when offending rows are dropped, none is waived unless it is named
        #[arg(long, value_name = "CHECK", requires = "reason")]
        waive: Vec<String>,
        /// Publish the write without the rows that the contract, rules and references found
        #[arg(long)]
        drop_offending: bool,
        /// Convert stored values to the declared types, and check the result
        #[arg(long)]
        cast: bool,
        /// Say what a changed file is: a correction of its earlier rows, or a new delivery
        #[arg(long = "as", value_name = "replace|append", value_parser = on_change)]
        changed_file: Option<OnChange>,
        /// Release this write, and refuse if it no longer awaits a decision
        #[arg(long)]
        id: Option<MaterializationId>,
        /// Release the held write of this partition, such as 2025-03-05
        #[arg(long, value_name = "PARTITION")]
        partition: Option<String>,
        #[command(flatten)]
        consent: ConsentFlags,
    },
    /// Close the held write without publishing it; its files are not read again
    Reject {
        /// The asset whose write to close
        key: String,
        /// Why, for the record
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        /// Close this held write [default: the one that awaits a decision first]
        #[arg(long)]
        id: Option<MaterializationId>,
        /// Reject the held write of this partition, such as 2025-03-05
        #[arg(long, value_name = "PARTITION")]
        partition: Option<String>,
    },
    /// Judge the rows that are set aside again, and publish those that now pass
    Replay {
        /// The asset whose rows to replay
        key: String,
        /// Mend them first, as in "quantity = 2"
        #[arg(long, value_name = "COLUMN = VALUE")]
        set: Vec<String>,
        /// Only the rows of "key@rejected" that meet this SQL condition [default: all]
        #[arg(long = "where", value_name = "CONDITION")]
        condition: Option<String>,
        /// Close them without publishing them
        #[arg(long, requires = "reason", conflicts_with = "set")]
        discard: bool,
        /// Why, for the record
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        /// Only the rows of this partition, such as 2025-03-05
        #[arg(long, value_name = "PARTITION")]
        partition: Option<String>,
        #[command(flatten)]
        consent: ConsentFlags,
    },
    /// Move latest back to an earlier materialization
    Rollback {
        /// The asset to roll back
        key: String,
        /// Where to [default: the last one before it with other rows that passes with no waiver]
        #[arg(long, value_name = "ID")]
        to: Option<MaterializationId>,
        /// Roll back only this partition, such as 2025-03-05
        #[arg(long, value_name = "PARTITION")]
        partition: Option<String>,
        #[command(flatten)]
        consent: ConsentFlags,
    },
    /// Check every stored file against its checksums, and the catalog against its rules
    Verify,
    /// Remove materializations past retention, and the debris of dead attempts
    Gc {
        /// Show what would be removed, and remove nothing
        #[arg(long)]
        dry_run: bool,
        /// Carry on with a catalog that replaces a lost one; data files that it does not know are kept
        #[arg(long, conflicts_with = "dry_run")]
        adopt: bool,
    },
    /// Save the catalog and all its data in one file, while runs go on
    Backup {
        /// The file to make
        file: PathBuf,
    },
    /// Make the project what it was at a backup; the history that this replaces is kept
    Restore {
        /// A file that `puppi backup` made
        file: PathBuf,
    },
    /// Copy the local catalog and data, history included, to the shared ones that the config names
    Migrate,
    /// Serve the web page and the API, fire schedules and post alerts
    Serve {
        /// The address to listen on; any but loopback needs a named token or PUPPI_TOKEN
        #[arg(long, default_value = "127.0.0.1")]
        host: String,
        /// The port to listen on; 0 takes a free one
        #[arg(long, value_name = "N", default_value_t = 7877)]
        port: u16,
        /// Answer to this host name too, such as a proxy's
        #[arg(long, value_name = "NAME")]
        allow_host: Vec<String>,
        /// Answer queries in PostgreSQL's protocol on this port too; 0 takes a free one
        #[arg(long, value_name = "N")]
        sql_port: Option<u16>,
        /// Serve both ports with TLS, with this certificate in PEM
        #[arg(long, value_name = "FILE", requires = "tls_key")]
        tls_cert: Option<PathBuf>,
        /// The certificate's private key, in PEM
        #[arg(long, value_name = "FILE", requires = "tls_cert")]
        tls_key: Option<PathBuf>,
    },
    /// Give people and tools their own tokens for the page, the API and the SQL port
    Token {
        #[command(subcommand)]
        action: TokenAction,
    },
    /// Be a part of a cluster that runs SQL
    #[cfg(feature = "ballista")]
    Cluster {
        #[command(subcommand)]
        role: ClusterRole,
    },
    /// Print the API's types, as TypeScript
    #[command(hide = true)]
    ApiTypes,
    /// Print a shell's completion script
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
}

#[derive(clap::Args)]
pub struct SelectionFlags {
    /// `key`, `+key` (with upstream), `key+` (with downstream), `core/*`, `tag:NAME` or `state:stale` [default: all]
    #[arg(value_name = "SELECTOR")]
    selectors: Vec<String>,
    /// The same selectors, as dbt takes them
    #[arg(short, long, value_name = "SELECTOR", num_args = 1.., conflicts_with = "selectors")]
    select: Vec<String>,
    /// Leave out what this selects
    #[arg(long, value_name = "SELECTOR")]
    exclude: Vec<String>,
}

impl SelectionFlags {
    /// What is selected, and what is left out.
    pub fn split(self) -> (Vec<String>, Vec<String>) {
        ([self.selectors, self.select].concat(), self.exclude)
    }
}

#[derive(Subcommand)]
pub enum TokenAction {
    /// Make a token, and show it this once
    Create {
        /// Whom it is for, as the history will name them
        name: String,
        /// A viewer reads what is published, an operator also runs and releases, and an admin also deploys
        #[arg(long, default_value = "viewer", value_parser = ["viewer", "operator", "admin"])]
        role: String,
    },
    /// List who has a token
    List,
    /// End a token, also for those who are using it
    Revoke {
        /// Whose it is
        name: String,
    },
}

#[derive(Subcommand)]
pub enum EnvAction {
    /// Make an environment that has its parent's deployment and latest writes, and copies no data
    Create {
        /// Its name
        name: String,
        /// Its parent
        #[arg(long, value_name = "NAME", default_value = "prod")]
        from: String,
    },
    /// List the environments
    List,
    /// Take what the parent has published or deployed since
    Refresh {
        /// The environment to refresh
        name: String,
    },
    /// Delete an environment; `gc` then removes the writes that only it had
    Delete {
        /// The environment to delete
        name: String,
    },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum ReportFormat {
    Text,
    Markdown,
}

#[derive(Subcommand)]
pub enum ContractAction {
    /// Print an asset's schema and checks as YAML
    Export {
        /// The asset to describe
        key: String,
    },
}

#[cfg(feature = "ballista")]
#[derive(Subcommand)]
pub enum ClusterRole {
    /// Take queries, and share them out between the executors
    Scheduler {
        /// The address to listen on; it has no login, so keep it to a private network
        #[arg(long, default_value = "127.0.0.1")]
        host: String,
        /// The port to listen on; 0 takes a free one
        #[arg(long, value_name = "N", default_value_t = 50050)]
        port: u16,
    },
    /// Run a scheduler's queries on this machine
    Executor {
        /// The scheduler, such as df://127.0.0.1:50050
        #[arg(long, value_name = "URL")]
        scheduler: String,
        /// The address to listen on, which the scheduler and the other executors must reach
        #[arg(long, default_value = "127.0.0.1")]
        host: String,
        /// Listen on this port and the next; 0 takes two free ones
        #[arg(long, value_name = "N", default_value_t = 0)]
        port: u16,
    },
}

impl Command {
    /// Whether it is about all environments, or names its own.
    pub fn is_of_whole_project(&self) -> bool {
        use Command::*;
        matches!(
            self,
            Env { .. } | Token { .. } | Promote { .. } | Gc { .. } | Verify | Backup { .. } | Restore { .. } | Migrate
        )
    }

    /// Whether it may move latest, hold a write or change a quarantine.
    pub fn changes_state(&self) -> bool {
        use Command::*;
        matches!(
            self,
            Run { local: false, .. }
                | Deploy { consent: ConsentFlags { dry_run: false, .. }, .. }
                | Activate { consent: ConsentFlags { dry_run: false, .. }, .. }
                | Release { consent: ConsentFlags { dry_run: false, .. }, .. }
                | Replay { consent: ConsentFlags { dry_run: false, .. }, .. }
                | Reject { .. }
                | Promote { consent: ConsentFlags { dry_run: false, .. }, .. }
                | Rollback { consent: ConsentFlags { dry_run: false, .. }, .. }
        )
    }
}

#[derive(Clone, Copy, clap::Args)]
pub struct ConsentFlags {
    /// Show what this would do, and change nothing; exits 1 if it would be refused, would quarantine anything, or has SQL that would not plan
    #[arg(long)]
    pub dry_run: bool,
    /// Refuse unless it does just what the dry run with this fingerprint showed
    #[arg(long, value_name = "FINGERPRINT", value_parser = fingerprint)]
    pub expect: Option<Digest>,
}

impl From<ConsentFlags> for Consent {
    fn from(ConsentFlags { dry_run, expect }: ConsentFlags) -> Self {
        Self { dry_run, expect }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Jsonl,
    Parquet,
    /// These two are for the Python SDK.
    #[value(hide = true)]
    PythonRows,
    #[value(hide = true)]
    PythonArrow,
}

fn fingerprint(given: &str) -> Result<Digest, &'static str> {
    serde_json::from_value(given.into()).map_err(|_| "it must be the fingerprint that --dry-run gave")
}

fn on_change(given: &str) -> Result<OnChange, &'static str> {
    serde_json::from_value(given.into()).map_err(|_| "it must be replace or append")
}

fn target(text: &str) -> Result<DeploymentChoice, &'static str> {
    match text {
        "previous" => Ok(DeploymentChoice::Previous),
        id => id
            .parse::<DeploymentId>()
            .map(DeploymentChoice::Id)
            .map_err(|_| "expected a deployment's id, such as d12, or `previous`"),
    }
}
