//! The routes under `/api/v1`. `docs/reference/routes.md` lists them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use chrono::Utc;
use itertools::Itertools;
use puppi_core::declare::dialect::Dialect;
use puppi_core::declare::incremental::OnChange;
use puppi_core::state::attempt::{AttemptStatus, Run, Trigger};
use puppi_core::{Digest, Error, MaterializationId, RunId};
use puppi_engine::{
    Consent, DeliveredFile, DeploymentChoice, FileState, FirstRows, Release, Replay, RunDetail, RunOptions,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use ts_rs::TS;

use super::reply::{Asked, Body, Nothing, On, Paging, Refusal, Reply, listing, no_route, ok};
use crate::service::Service;

/// The most rows in a preview, a sample of offending rows or a query's answer.
const ROWS: u32 = 500;

type Named = Path<String>;

pub fn routes() -> Router<Arc<Service>> {
    Router::new()
        .route("/project", get(async |on: On| ok(on.project.overview().await?)))
        .route("/working-tree", get(async |on: On| ok(WorkingTree { warnings: on.project.working_tree().await? })))
        .route("/graph", get(graph))
        .route(
            "/schedules",
            get(async |on: On, Asked(paging): Asked<Paging>| paging.page(on.project.schedules(Utc::now()).await?)),
        )
        .route("/assets", get(async |on: On, Asked(paging): Asked<Paging>| paging.page(on.project.assets().await?)))
        .route("/assets/{*key}", get(asset))
        .route(
            "/quarantine",
            get(async |on: On, Asked(paging): Asked<Paging>| paging.page(on.project.quarantine().await?)),
        )
        .route("/quarantine/{*key}", get(evidence))
        .route("/schema/{*key}", get(schema))
        .route("/diff/{*key}", get(diff))
        .route("/preview/{*key}", get(preview))
        .route("/delivered/{*key}", get(delivered))
        .route("/profile/{*key}", get(profile))
        .route(
            "/suggest/{*key}",
            get(async |on: On, key: Named| ok(on.operate(async move |project| project.suggest(&key).await).await?)),
        )
        .route("/contract/{*key}", get(async |on: On, key: Named| ok(on.project.export_contract(&key).await?)))
        .route(
            "/lineage/{*key}",
            get(async |on: On, key: Named| ok(on.operate(async move |project| project.lineage(&key).await).await?)),
        )
        .route("/check", post(check))
        .route("/test", post(unit_tests))
        .merge(super::environments::routes())
        .route("/query", post(query))
        .route("/release/{*key}", post(release))
        .route("/reject/{*key}", post(reject))
        .route("/replay/{*key}", post(replay))
        .route("/rollback/{*key}", post(rollback))
        .route("/runs", get(runs).post(start_run))
        .route("/runs/{id}", get(async |on: On, id: Named| ok(on.project.past_run(Some(id.parse()?)).await?)))
        .route("/runs/{id}/logs", get(logs))
        .route(
            "/runs/{id}/cancel",
            post(async |on: On, id: Named, _: Body<Nothing>| ok(on.project.cancel(id.parse()?).await?)),
        )
        .route(
            "/deployments",
            get(async |on: On, Asked(paging): Asked<Paging>| paging.page(on.project.deployments().await?)),
        )
        .route("/deployments/{id}", get(async |on: On, id: Named| ok(on.project.deployment(id.parse()?).await?)))
        .route("/deployments/{id}/forecast", get(forecast))
        .route("/deployments/{id}/activate", post(activate))
        .fallback(async || no_route())
        .method_not_allowed_fallback(async || {
            Refusal(StatusCode::METHOD_NOT_ALLOWED, Error::usage("the route does not take this method"))
        })
}

/// Says no more than whether the catalog answers, since it needs no token.
pub async fn health(State(service): State<Arc<Service>>) -> impl IntoResponse {
    match service.project.count_runs().await {
        Ok(_) => (StatusCode::OK, Json(json!({ "status": "ok" }))),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, Json(json!({ "status": "the catalog does not answer" }))),
    }
}

pub async fn metrics(on: On) -> Reply {
    Ok(([("content-type", "text/plain; version=0.0.4; charset=utf-8")], on.project.metrics().await?).into_response())
}

/// What the query string of a read may have, besides paging.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Filter {
    materialization: Option<MaterializationId>,
    asset: Option<String>,
    around: Option<String>,
    state: Option<FileState>,
    name: String,
    brief: bool,
}

#[derive(Serialize, TS)]
pub struct WorkingTree {
    /// How the server's folder differs from the active deployment.
    warnings: Vec<String>,
}

async fn graph(on: On, Asked(filter): Asked<Filter>) -> Reply {
    ok(on.layouts.of(&on.project, filter.around).await?)
}

/// Its materializations and its history are each paged.
async fn asset(on: On, key: Named, Asked(paging): Asked<Paging>) -> Reply {
    let mut detail = on.project.asset(&key).await?;
    let needed = detail.summary.latest.iter().chain(&detail.summary.held_writes).copied().collect_vec();
    let page = paging.offset as usize..paging.offset as usize + paging.limit(1000, 5000) as usize;
    let (mut stored, mut events) = (0.., 0..);
    detail
        .materializations
        .retain(|one| stored.next().is_some_and(|at| page.contains(&at)) || needed.contains(&one.id));
    detail.history.retain(|_| events.next().is_some_and(|at| page.contains(&at)));
    ok(detail)
}

async fn evidence(on: On, key: Named, Asked(filter): Asked<Filter>, Asked(paging): Asked<Paging>) -> Reply {
    let limit = paging.limit(10, ROWS) as usize;
    ok(on.operate(async move |project| project.evidence(&key, filter.materialization, limit).await).await?)
}

async fn schema(on: On, key: Named, Asked(filter): Asked<Filter>) -> Reply {
    ok(on.project.propose_schema(&key, filter.materialization).await?)
}

async fn diff(
    on: On,
    key: Named,
    Asked(filter): Asked<Filter>,
    Asked(paging): Asked<Paging>,
    asked: Asked<Vec<(String, String)>>,
) -> Reply {
    let (columns, first) = (asked.each("key"), paging.offset as usize);
    let samples = first..first + paging.limit(10, ROWS) as usize;
    ok(on.operate(async move |project| project.diff(&key, filter.materialization, &columns, samples).await).await?)
}

async fn preview(on: On, key: Named, Asked(filter): Asked<Filter>, Asked(paging): Asked<Paging>) -> Reply {
    let (offset, limit) = (paging.offset.into(), paging.limit(100, ROWS).into());
    ok(on.operate(async move |project| project.preview(&key, filter.materialization, offset, limit).await).await?)
}

async fn profile(on: On, key: Named, Asked(filter): Asked<Filter>) -> Reply {
    ok(on.operate(async move |project| project.profile(&key, filter.materialization).await).await?)
}

#[derive(Default, Deserialize, TS)]
#[serde(default, deny_unknown_fields)]
pub struct CheckRequest {
    selectors: Vec<String>,
    exclude: Vec<String>,
}

async fn check(on: On, Body(CheckRequest { selectors, exclude }): Body<CheckRequest>) -> Reply {
    ok(on.operate(async move |project| project.check(&selectors, &exclude).await).await?)
}

async fn unit_tests(on: On, Body(CheckRequest { selectors, exclude }): Body<CheckRequest>) -> Reply {
    ok(on.operate(async move |project| project.unit_tests(&selectors, &exclude).await).await?)
}

async fn replay(on: On, key: Named, Body(options): Body<Replay>) -> Reply {
    ok(on.operate(async move |project| project.replay(&key, options).await).await?)
}

#[derive(Serialize, TS)]
pub struct DeliveredFiles {
    /// How many of those that have the name are in each state.
    counts: BTreeMap<FileState, usize>,
    files: Vec<DeliveredFile>,
}

async fn delivered(on: On, key: Named, Asked(filter): Asked<Filter>, Asked(paging): Asked<Paging>) -> Reply {
    let mut all = on.operate(async move |project| project.delivered_files(&key).await).await?;
    let wanted = filter.name.to_lowercase();
    all.retain(|file| file.name.to_lowercase().contains(&wanted));
    let counts = all.chunk_by(|a, b| a.state == b.state).map(|alike| (alike[0].state, alike.len())).collect();
    let files = all.into_iter().filter(|file| filter.state.is_none_or(|state| state == file.state));
    ok(DeliveredFiles {
        counts,
        files: files.skip(paging.offset as usize).take(paging.limit(1000, 5000) as usize).collect(),
    })
}

#[derive(Deserialize, TS)]
#[serde(deny_unknown_fields)]
pub struct QueryRequest {
    sql: String,
    dialect: Option<Dialect>,
}

#[derive(Serialize, TS)]
pub struct QueryResult {
    #[serde(flatten)]
    first: FirstRows,
    warnings: Vec<String>,
}

async fn query(on: On, Body(QueryRequest { sql, dialect }): Body<QueryRequest>) -> Reply {
    let (first, warnings) = on.read(async move |project| project.first_rows(&sql, dialect, ROWS.into()).await).await?;
    ok(QueryResult { first, warnings })
}

#[derive(Default, Deserialize, TS)]
#[serde(default, deny_unknown_fields)]
pub struct ReleaseRequest {
    id: Option<MaterializationId>,
    partition: Option<String>,
    reason: Option<String>,
    waive: Vec<String>,
    drop_offending: bool,
    cast: bool,
    #[serde(rename = "as")]
    changed_file: Option<OnChange>,
    dry_run: bool,
    expect: Option<Digest>,
}

async fn release(
    on: On,
    key: Named,
    Body(ReleaseRequest { id, partition, reason, waive, drop_offending, cast, changed_file, dry_run, expect }): Body<
        ReleaseRequest,
    >,
) -> Reply {
    let id = on.project.chosen_write(&key, id, partition.as_deref()).await?;
    let options =
        Release { id, reason, waive, drop_offending, cast, changed_file, consent: Consent { dry_run, expect } };
    ok(on.operate(async move |project| project.release(&key, options).await).await?)
}

#[derive(Deserialize, TS)]
#[serde(deny_unknown_fields)]
pub struct RejectRequest {
    id: Option<MaterializationId>,
    #[ts(optional)]
    partition: Option<String>,
    reason: Option<String>,
}

async fn reject(on: On, key: Named, Body(RejectRequest { id, partition, reason }): Body<RejectRequest>) -> Reply {
    let id = on.project.chosen_write(&key, id, partition.as_deref()).await?;
    ok(on.operate(async move |project| project.reject(&key, id, reason).await).await?)
}

#[derive(Default, Deserialize, TS)]
#[serde(default, deny_unknown_fields)]
pub struct RollbackRequest {
    to: Option<MaterializationId>,
    partition: Option<String>,
    dry_run: bool,
    expect: Option<Digest>,
}

async fn rollback(
    on: On,
    key: Named,
    Body(RollbackRequest { to, partition, dry_run, expect }): Body<RollbackRequest>,
) -> Reply {
    ok(on
        .operate(async move |project| {
            project.rollback(&key, to, partition.as_deref(), Consent { dry_run, expect }).await
        })
        .await?)
}

async fn forecast(on: On, id: Named) -> Reply {
    let target = DeploymentChoice::Id(id.parse()?);
    ok(on.operate(async move |project| project.forecast_activation(target).await).await?)
}

#[derive(Deserialize, TS)]
#[serde(deny_unknown_fields)]
pub struct ActivateRequest {
    expect: Option<Digest>,
}

async fn activate(on: On, id: Named, Body(ActivateRequest { expect }): Body<ActivateRequest>) -> Reply {
    let target = DeploymentChoice::Id(id.parse()?);
    ok(on.operate(async move |project| project.activate(target, expect).await).await?)
}

#[derive(Serialize, TS)]
pub struct BriefRun {
    #[serde(flatten)]
    run: Run,
    /// Of each asset's last attempt.
    counts: HashMap<AttemptStatus, usize>,
}

async fn runs(on: On, Asked(filter): Asked<Filter>, Asked(paging): Asked<Paging>) -> Reply {
    let (total, runs) = (on.project.count_runs().await?, on.project.runs(paging.limit(20, 200), paging.offset).await?);
    let brief = |detail: &RunDetail| BriefRun {
        run: detail.run.clone(),
        counts: detail.last_attempts().counts_by(|attempt| attempt.status),
    };
    if filter.brief { listing(total, runs.iter().map(brief).collect()) } else { listing(total, runs) }
}

async fn logs(on: On, id: Named, Asked(filter): Asked<Filter>, Asked(paging): Asked<Paging>) -> Reply {
    paging.page(on.project.logs(Some(id.parse()?), filter.asset.as_deref()).await?.1)
}

#[derive(Default, Deserialize, TS)]
#[serde(default, deny_unknown_fields)]
pub struct RunRequest {
    selectors: Vec<String>,
    exclude: Vec<String>,
    atomic: bool,
    force: bool,
    full_refresh: bool,
    adopt: bool,
    reread: Vec<String>,
    from: Option<String>,
    to: Option<String>,
}

#[derive(Serialize, TS)]
pub struct StartedRun {
    id: Option<RunId>,
}

async fn start_run(
    on: On,
    Body(RunRequest { selectors, exclude, atomic, force, full_refresh, adopt, reread, from, to }): Body<RunRequest>,
) -> Reply {
    let (service, cancel) = (on.0.clone(), on.stop.clone());
    let options = RunOptions {
        selectors,
        exclude,
        atomic,
        force,
        full_refresh,
        adopt,
        reread,
        from,
        to,
        trigger: Trigger::Api,
        cancel,
        ..RunOptions::default()
    };
    // The run outlives the request, and so is an operation of its own.
    let start = async move |_| {
        let project = service.for_operation();
        let started = project.start_run(options).await?;
        let id = started.id();
        service.follow(project, started);
        Ok(id)
    };
    Ok((StatusCode::ACCEPTED, Json(StartedRun { id: on.operate(start).await? })).into_response())
}
