//! From arguments to one operation, and from its outcome to a drawing and an exit code.

mod assets;
mod checks;
#[cfg(feature = "ballista")]
mod cluster;
mod deploy;
mod diff;
mod environments;
mod init;
mod lineage;
mod quarantine;
mod query;
mod recovery;
mod review;
mod run;
mod runs;
mod serve;
mod storage;
mod tokens;

use std::path::{Path, PathBuf};

use clap::CommandFactory;
use puppi_core::state::attempt::Trigger;
use puppi_core::user::User;
use puppi_core::{Context, Error, Result};
use puppi_engine::{OperationContext, Project, ProjectArguments, Release, Replay, Report, RunOptions};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::Exit;
use crate::arguments::{Arguments, Command, ConsentFlags, ContractAction, ReportFormat};
use crate::terminal::Terminal;

pub async fn execute(
    Arguments { directory, command, env, vars, target, .. }: Arguments,
    terminal: Terminal,
) -> Result<Exit> {
    let here = directory.unwrap_or_default();
    match command {
        Command::Init { dir, language, from, encoding } => {
            init::init(
                &terminal,
                &here.join(dir.unwrap_or_default()),
                &language,
                from.map(|from| here.join(from)),
                encoding,
            )
            .await
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "puppi", &mut script);
            terminal
                .show(&String::from_utf8_lossy(&script), |script, page| page.line(script.trim_end()))
                .map(|()| Exit::Done)
        }
        Command::ApiTypes => {
            terminal.show(&puppi_server::api_types(), |types, page| page.line(types)).map(|()| Exit::Done)
        }
        #[cfg(feature = "ballista")]
        Command::Cluster { role } => {
            cluster::play(role, &terminal, cancel_on_signal(terminal.clone())?).await.map(|()| Exit::Done)
        }
        command => {
            let named = env
                .or_else(|| std::env::var("PUPPI_ENV").ok())
                .filter(|own| !own.is_empty() && !command.is_of_whole_project());
            let environment = named.map(|name| name.parse()).transpose()?.unwrap_or_default();
            let arguments = ProjectArguments { vars, target };
            let context =
                OperationContext { environment, user: User::admin(user()), reporter: terminal.reporter(), arguments };
            let project = Project::find(&Path::new(".").join(&here), context)?;
            let cancel = cancel_on_signal(terminal.clone())?;
            // A run winds down by itself, and records that it was cancelled.
            let winds_down = matches!(command, Command::Run { .. } | Command::Review { .. } | Command::Serve { .. });
            let may_alert = command.changes_state();
            let outcome = tokio::select! {
                outcome = on_project(&project, command, &terminal, here, cancel.clone()) => outcome,
                () = cancel.cancelled(), if !winds_down => Err(Error::interrupted()),
            };
            if may_alert
                && let Some(Err(error)) = cancel.run_until_cancelled(project.post_alerts()).await
                && outcome.is_ok()
            {
                project.report(Report::Warning(&error.to_string()));
            }
            project.close().await;
            outcome
        }
    }
}

async fn on_project(
    project: &Project,
    command: Command,
    terminal: &Terminal,
    here: PathBuf,
    cancel: CancellationToken,
) -> Result<Exit> {
    let chosen =
        async |key: &str, id, partition: Option<String>| project.chosen_write(key, id, partition.as_deref()).await;
    project.check_environment().await?;
    match command {
        Command::Run { selection, atomic, force, full_refresh, from, to, adopt, reread, local, out, jobs } => {
            let (selectors, exclude) = selection.split();
            let options = RunOptions {
                selectors,
                exclude,
                atomic,
                reviewed: None,
                force,
                full_refresh,
                from,
                to,
                adopt,
                reread,
                local,
                out: out.map(|out| here.join(out)),
                jobs: jobs.map(usize::from),
                trigger: Trigger::Cli,
                cancel,
            };
            return run::run(project, terminal, options).await;
        }
        Command::Deploy { consent, .. } if consent.dry_run => {
            return deploy::dry_run(terminal, "A deploy", &project.forecast_deploy().await?);
        }
        Command::Activate { deployment, consent } if consent.dry_run => {
            return deploy::dry_run(terminal, "Activating it", &project.forecast_activation(deployment).await?);
        }
        Command::Verify => {
            let verification = project.verify().await?;
            return terminal
                .show(&verification, storage::verification)
                .map(|()| failed_if(!verification.problems.is_empty()));
        }
        Command::Test { selection } => {
            let (selectors, exclude) = selection.split();
            let all = project.unit_tests(&selectors, &exclude).await?;
            let failed = all.iter().any(|test| !test.passed);
            return terminal.show(&all, |all, page| review::unit_tests(all, page)).map(|()| failed_if(failed));
        }
        Command::Review { format } => {
            let found = project.review(cancel).await?;
            let draw = if format == Some(ReportFormat::Markdown) { review::markdown } else { review::review };
            return terminal.show(&found, draw).map(|()| failed_if(!found.passed));
        }
        Command::Promote { name, consent, .. } => {
            let done = match name {
                Some(name) => project.promote(&name.parse()?, consent.into()).await?,
                None => project.undo_promotion(consent.into()).await?,
            };
            let failed = done.dry_run && !done.activation.quarantined.is_empty();
            return terminal.show(&done, environments::promoted).map(|()| failed_if(failed));
        }
        Command::Env { action } => environments::act(project, terminal, action).await,
        Command::Token { action } => tokens::act(project, terminal, action).await,
        Command::Lineage { name } => terminal.show(&project.lineage(&name).await?, lineage::lineage),
        Command::Check { selection } => {
            let (selectors, exclude) = selection.split();
            let all = project.check(&selectors, &exclude).await?;
            let failed = all.iter().any(|asset| !asset.passed);
            return terminal.show(&all, |all, page| checks::checked(all, page)).map(|()| failed_if(failed));
        }
        Command::Replay {
            key,
            set,
            condition,
            discard,
            reason,
            partition,
            consent: ConsentFlags { dry_run, expect },
        } => {
            let is_mend = !set.is_empty();
            let done =
                project.replay(&key, Replay { set, condition, partition, discard, reason, dry_run, expect }).await?;
            return terminal
                .show(&done, recovery::replayed)
                .map(|()| failed_if(is_mend && done.counts.still_failing > 0));
        }
        Command::Profile { key, id, partition } => {
            terminal.show(&project.profile(&key, chosen(&key, id, partition).await?).await?, checks::profile)
        }
        Command::Suggest { key } => terminal.show(&project.suggest(&key).await?, checks::suggestion),
        Command::Contract { action: ContractAction::Export { key } } => {
            terminal.show(&project.export_contract(&key).await?, |contract, page| page.quote(&contract.yaml, 0))
        }
        Command::Deploy { no_activate, consent } => terminal
            .show(&project.deploy(!no_activate, consent.expect).await?, |done, page| {
                deploy::deployed(done, no_activate, page)
            }),
        Command::Activate { deployment, consent } => {
            terminal.show(&project.activate(deployment, consent.expect).await?, deploy::activated)
        }
        Command::Deployments => terminal.show(&project.deployments().await?, |all, page| deploy::list(all, page)),
        Command::Assets { key: None, .. } => {
            terminal.show(&project.assets().await?, |all, page| assets::list(all, page))
        }
        Command::Assets { key: Some(key), limit } => {
            terminal.show(&project.asset(&key).await?, |asset, page| assets::detail(asset, limit, page))
        }
        Command::Schema { key: None, .. } => terminal.show(&project.save_columns().await?, assets::saved_columns),
        Command::Schema { key: Some(key), id, .. } => assets::schema(project, terminal, &key, id).await,
        Command::Files { key, delivered: true, .. } => {
            terminal.show(&project.delivered_files(&key).await?, |all, page| assets::delivered(all, page))
        }
        Command::Files { key, id, partition, .. } => terminal
            .show(&project.files(&key, chosen(&key, id, partition).await?).await?, |list, page| {
                list.files.iter().for_each(|file| page.quote(file, 0))
            }),
        Command::Runs { id: None, limit } => {
            terminal.show(&project.runs(limit, 0).await?, |all, page| runs::list(all, page))
        }
        Command::Runs { id, .. } => terminal.show(&project.past_run(id).await?, runs::detail),
        Command::Cancel { id } => {
            terminal.show(&project.cancel(id).await?, |_, page| page.line(format!("Asked run {id} to stop.")))
        }
        Command::Serve { host, port, allow_host, sql_port, tls_cert, tls_key } => {
            let tls = tls_cert.zip(tls_key).map(|(certificate, key)| (here.join(certificate), here.join(key)));
            let options = puppi_server::Options { host, port, sql_port, allowed_hosts: allow_host, tls };
            serve::serve(project, terminal, options, cancel).await
        }
        Command::Logs { run, key } => runs::logs(project, terminal, run, key).await,
        Command::Query { sql, format, escape_formulas, dialect } => {
            query::query(project, terminal, sql, dialect, format, escape_formulas).await
        }
        Command::Quarantine { key: None, .. } => {
            terminal.show(&project.quarantine().await?, |cases, page| quarantine::list(cases, page))
        }
        Command::Quarantine { key: Some(key), limit, id, partition } => terminal
            .show(&project.evidence(&key, chosen(&key, id, partition).await?, limit).await?, quarantine::evidence),
        Command::Diff { asset, key, id, limit, partition } => terminal
            .show(&project.diff(&asset, chosen(&asset, id, partition).await?, &key, 0..limit).await?, diff::comparison),
        Command::Release { key, reason, waive, drop_offending, cast, changed_file, id, partition, consent } => {
            let id = chosen(&key, id, partition).await?;
            let options = Release { id, reason, waive, drop_offending, cast, changed_file, consent: consent.into() };
            let done = project.release(&key, options).await?;
            done.warnings.iter().for_each(|warning| project.report(Report::Warning(warning)));
            terminal.show(&done, recovery::released)
        }
        Command::Reject { key, reason, id, partition } => {
            terminal.show(&project.reject(&key, chosen(&key, id, partition).await?, reason).await?, recovery::rejected)
        }
        Command::Rollback { key, to, partition, consent } => terminal
            .show(&project.rollback(&key, to, partition.as_deref(), consent.into()).await?, recovery::rolled_back),
        Command::Migrate => terminal.show(&project.migrate().await?, storage::migrated),
        Command::Gc { dry_run, adopt } => {
            if adopt {
                project.adopt_storage().await?;
            }
            terminal.show(&project.gc(dry_run).await?, storage::collected)
        }
        Command::Backup { file } => terminal.show(&project.backup(&here.join(file)).await?, storage::backed_up),
        Command::Restore { file } => terminal.show(&project.restore(&here.join(file)).await?, storage::restored),
        Command::Init { .. } | Command::ApiTypes | Command::Completions { .. } => Ok(()),
        #[cfg(feature = "ballista")]
        Command::Cluster { .. } => Ok(()),
    }
    .map(|()| Exit::Done)
}

fn failed_if(failed: bool) -> Exit {
    if failed { Exit::Failed } else { Exit::Done }
}

/// The first Ctrl-C or SIGTERM cancels. A second, or a wind-down that hangs, ends the process, which is safe at any moment.
fn cancel_on_signal(terminal: Terminal) -> Result<CancellationToken> {
    const PATIENCE: std::time::Duration = std::time::Duration::from_secs(5);
    let listen = |kind| signal(kind).context("cannot listen for signals");
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    let cancel = CancellationToken::new();
    let token = cancel.clone();
    tokio::spawn(async move {
        let mut next =
            async || tokio::select! { _ = interrupt.recv() => terminal.ctrl_c_was_typed(), _ = terminate.recv() => {} };
        next().await;
        cancel.cancel();
        let _ = tokio::time::timeout(PATIENCE, next()).await;
        std::process::exit(Exit::Interrupted as i32);
    });
    Ok(token)
}

/// Whom the history names for what this process does.
fn user() -> String {
    let named = ["PUPPI_USER", "USER", "LOGNAME"]
        .iter()
        .find_map(|name| std::env::var(name).ok().filter(|user| !user.is_empty()));
    named.unwrap_or_else(|| match rustix::process::getuid() {
        id if id.is_root() => "root".into(),
        id => format!("user {}", id.as_raw()),
    })
}
