//! The records of runs, their attempts and their logs.

use puppi_core::judge::result::CheckResult;
use puppi_core::state::attempt::{Attempt, AttemptStatus, LogLevel, LogLine, Run, RunStatus, Trigger};
use puppi_core::{Action, AssetKey, DeploymentId, MaterializationId, RunId, Step, Timestamp};

use super::{choice, record};

record!(Run {
    id: Option<RunId>,
    deployment: Option<DeploymentId>,
    status: RunStatus,
    selectors: Vec<String>,
    trigger: Trigger,
    started_at: Timestamp,
    finished_at: Option<Timestamp>,
});
choice!(RunStatus { Running, Success, Failed, Cancelled, Interrupted });
choice!(Trigger { Cli, Api, Schedule });

record!(Attempt {
    asset: AssetKey,
    status: AttemptStatus,
    materialization: Option<MaterializationId>,
    rows: Option<u64>,
    batch: Option<u64>,
    delivered: bool,
    error: Option<String>,
    steps: Vec<Step>,
    checks: Vec<CheckResult>,
    number: u32,
    started_at: Timestamp,
    finished_at: Option<Timestamp>,
});
choice!(AttemptStatus { Running, Success, FailedByCheck, Failed, Blocked, Skipped, Cancelled, Interrupted });
record!(Step { action: Option<Action>, text: String });
choice!(Action {
    ListAssets,
    ListDeployments,
    ListRuns,
    ListQuarantine,
    ShowAsset { key: AssetKey },
    ShowSchema { key: AssetKey },
    ShowQuarantine { key: AssetKey },
    ShowRun { id: RunId },
    Run { selector: Option<String>, force: bool, full_refresh: bool, adopt: bool },
    RunWithInputs { key: AssetKey },
    RunLocally,
    Deploy,
    Release { key: AssetKey, with_reason: bool, waive: Vec<String>, drop_offending: bool },
    Rollback { key: AssetKey },
    RollbackTo { key: AssetKey },
    Init,
    Migrate,
    Restore,
    Verify,
    AdoptStorage,
});

record!(LogLine { asset: AssetKey, attempt: u32, at: Timestamp, level: LogLevel, message: String });
choice!(LogLevel { Debug, Info, Warn, Error });
