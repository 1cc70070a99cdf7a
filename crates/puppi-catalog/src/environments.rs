//! Environments, and moving state between them. None of it copies a write.

use std::collections::HashSet;

use puppi_core::plan::promotion::{OwnWrites, PromotionRecord};
use puppi_core::state::materialization::{Materialization, Write};
use puppi_core::{AssetKey, CommitId, DeploymentId, Environment, Error, MaterializationId, Result, Timestamp};

use crate::Transaction;
use crate::assets::{is_seen, materialization, select};
use crate::records::{decode, encode};
use crate::statement::{Row, Statement, query};
use crate::transaction::{moment, now};

/// The tables that hold an asset's state, with their other columns.
const STATE: [(&str, &str); 4] = [
    ("refs", "asset, held, materialization, moved_in, part"),
    ("partitions", "asset, starts, ends, materialization, moved_in"),
    ("statuses", "asset, materialization, json"),
    ("inboxes", "asset, json"),
];

#[derive(Debug, Clone)]
pub struct EnvironmentRecord {
    pub name: Environment,
    pub parent: Environment,
    pub created_at: Timestamp,
    pub created_by: String,
    /// The newest commit, and the parent's deployment, when it last took its parent's writes.
    pub commit: CommitId,
    pub parent_deployment: Option<DeploymentId>,
    /// The deployment of production that its changes were made to.
    pub prod_deployment: Option<DeploymentId>,
}

impl Transaction {
    /// All but production, by name.
    pub async fn environments(&mut self) -> Result<Vec<EnvironmentRecord>> {
        let select = query(
            "select name, parent, created_at, created_by, commit_id, parent_deployment, prod_deployment
             from environments order by name",
        );
        let deployment = |id: i64| (id > 0).then_some(DeploymentId(id));
        let record =
            |(name, parent, at, created_by, commit, of_parent, of_prod): (String, String, String, _, _, _, _)| {
                Ok(EnvironmentRecord {
                    name: Environment::named(&name),
                    parent: Environment::named(&parent),
                    created_at: moment(&at)?,
                    created_by,
                    commit: CommitId(commit),
                    parent_deployment: deployment(of_parent),
                    prod_deployment: deployment(of_prod),
                })
            };
        self.all(select).await?.into_iter().map(record).collect()
    }

    /// `None` for production. It fails if there is no such environment.
    pub async fn environment_named(&mut self, name: &Environment) -> Result<Option<EnvironmentRecord>> {
        if name.is_production() {
            return Ok(None);
        }
        let all = self.environments().await?;
        let missing = || {
            let known = all.iter().map(|own| own.name.name()).chain(["prod"]);
            Error::not_found(format!("there is no environment \"{name}\""))
                .hint(format!("`puppi env create {name}` makes it"))
                .suggest(name.name(), known)
        };
        all.iter().find(|own| own.name == *name).cloned().map(Some).ok_or_else(missing)
    }

    /// It changes whenever what this environment's readers get may have.
    pub async fn version(&mut self) -> Result<(i64, String)> {
        let select = query(
            "select coalesce((select max(id) from commits), 0),
               coalesce((select created_at || ' ' || commit_id || ' ' || sees from environments where name = $1), '')",
        );
        Ok(self.first(select.bind(self.environment())).await?.unwrap_or_default())
    }

    /// Makes a child of this environment, which has its deployment and its latest writes.
    pub async fn add_environment(&mut self, child: &Environment, with_held_writes: bool) -> Result<()> {
        let insert = query(
            "insert into environments (name, parent, created_at, created_by, commit_id, sees, parent_deployment, prod_deployment)
             values ($1, $2, $3, $4, 0, 0, 0, 0)",
        );
        self.execute(insert.bind(child.name()).bind(self.environment()).bind(now()).bind(self.actor.user.clone()))
            .await?;
        for (table, columns) in STATE {
            let only = if table == "refs" && !with_held_writes { "and held = 0" } else { "" };
            let copy = format!(
                "insert into {table} (environment, {columns}) select $1, {columns} from {table} where environment = $2 {only}"
            );
            self.execute(query(copy).bind(child.name()).bind(self.environment())).await?;
        }
        self.share_writes_with(child).await?;
        let (active, parent) = (self.active_id().await?, self.enter(child));
        if let Some(id) = active {
            self.set_active(id).await?;
        }
        self.enter(&parent);
        Ok(())
    }

    /// Lets a child see all the writes that this environment has now, and notes the moment.
    pub async fn share_writes_with(&mut self, child: &Environment) -> Result<()> {
        let share = query(
            "insert into statuses (environment, materialization, asset, json)
             select $1, materialization, asset, json from statuses where environment = $2
             union all select $1, id, asset, status from materializations m where environment = $2 and environment <> 'prod'
               and not exists (select 1 from statuses s where s.environment = $2 and s.materialization = m.id)
             on conflict do nothing",
        );
        self.execute(share.bind(child.name()).bind(self.environment())).await?;
        let note = query(
            "update environments set parent_deployment = $1, commit_id = (select coalesce(max(id), 0) from commits),
               prod_deployment = coalesce((select prod_deployment from environments where name = $2), $1),
               sees = coalesce((select sees from environments where name = $2), (select max(id) from materializations), 0)
             where name = $3",
        );
        let active = self.active_id().await?.unwrap_or_default();
        self.execute(note.bind(active.0).bind(self.environment()).bind(child.name())).await
    }

    /// Notes that production has got this deployment from the environment, or gone back to it.
    pub async fn rebase_environment(&mut self, name: &Environment, id: Option<DeploymentId>) -> Result<()> {
        let update = query(
            "update environments set prod_deployment = $1,
               parent_deployment = case when parent = 'prod' then $1 else parent_deployment end where name = $2",
        );
        self.execute(update.bind(id.unwrap_or_default().0).bind(name.name())).await
    }

    /// Its writes, runs and deployments stay on record, and belong to no environment.
    pub async fn remove_environment(&mut self, name: &Environment) -> Result<()> {
        let others = ["failures", "events", "activations", "outbox"];
        for table in STATE.map(|(table, _)| table).into_iter().chain(others) {
            self.execute(query(format!("delete from {table} where environment = $1")).bind(name.name())).await?;
        }
        for table in ["materializations", "deployments", "runs"] {
            let update =
                format!("update {table} set environment = '' where environment = $1 and environment <> 'prod'");
            self.execute(query(update).bind(name.name())).await?;
        }
        self.execute(query("delete from environments where name = $1").bind(name.name())).await
    }

    pub async fn own_writes(&mut self) -> Result<OwnWrites> {
        let select = select!(", m.asset", concat!("where m.environment <> 'prod' and ", is_seen!()));
        let own = |(id, status, write, removed, key): (_, _, _, _, String)| {
            Ok((MaterializationId(id), (key.parse()?, materialization((id, status, write, removed))?)))
        };
        self.all(select.bind(self.environment())).await?.into_iter().map(own).collect()
    }

    /// All that this environment has, and `gc` has not removed.
    pub async fn seen_writes(&mut self) -> Result<HashSet<MaterializationId>> {
        let select = query(concat!(
            "select m.id from materializations m left join statuses s on s.environment = $1 and s.materialization = m.id
             where m.removed = 0 and ",
            is_seen!()
        ));
        self.ids(select.bind(self.environment())).await
    }

    /// Whether this environment has the write, or has had it.
    pub async fn sees(&mut self, id: MaterializationId) -> Result<bool> {
        let select = select!("", concat!("where m.id = $2 and ", is_seen!())).bind(self.environment());
        Ok(self.first::<Row>(select.bind(id.0)).await?.is_some())
    }

    pub async fn all_rolled_back(&mut self) -> Result<HashSet<MaterializationId>> {
        let select = query(
            r#"select materialization from statuses where environment = $1 and json like '%"rolled_back":true%'"#,
        );
        self.ids(select.bind(self.environment())).await
    }

    async fn ids(&mut self, select: Statement) -> Result<HashSet<MaterializationId>> {
        Ok(self.all(select).await?.into_iter().map(|(id,)| MaterializationId(id)).collect())
    }

    /// The writes that no environment has any more, and that `gc` has not removed.
    pub async fn unseen_writes(&mut self) -> Result<Vec<(AssetKey, Materialization)>> {
        let select = query(
            "select id, status, json, asset from materializations m where environment = '' and environment <> 'prod'
               and removed = 0 and not exists (select 1 from statuses s where s.materialization = m.id) order by id desc",
        );
        let own =
            |(id, status, write, key): (_, _, _, String)| Ok((key.parse()?, materialization((id, status, write, 0))?));
        self.all(select).await?.into_iter().map(own).collect()
    }

    /// Makes a write production's own, with this status. The environment that made it keeps its view of it.
    pub async fn give_to_production(&mut self, Materialization { id, status, .. }: &Materialization) -> Result<()> {
        let keep = query(
            "insert into statuses (environment, materialization, asset, json)
             select environment, id, asset, status from materializations where id = $1 and environment not in ('', 'prod')
             on conflict do nothing",
        );
        self.execute(keep.bind(id.0)).await?;
        let give = query(
            "update materializations set environment = 'prod', status = $1 where id = $2 and environment <> 'prod'",
        );
        self.execute(give.bind(encode(status)?).bind(id.0)).await
    }

    /// The assets that something has happened to since a commit, other than `gc`.
    pub async fn changed_since(&mut self, commit: CommitId) -> Result<HashSet<AssetKey>> {
        let select = query(
            r#"select distinct asset from events where environment = $1 and commit_id > $2 and json not like '%"kind":"removed"%'"#,
        );
        self.all(select.bind(self.environment()).bind(commit.0))
            .await?
            .into_iter()
            .map(|(key,): (String,)| key.parse())
            .collect()
    }

    /// Makes all that a passing child has done with an asset happen here, in this commit.
    pub async fn merge_asset(&mut self, child: &EnvironmentRecord, key: &AssetKey) -> Result<()> {
        let (here, from, commit) = (self.environment(), child.name.name(), self.numbered().await?);
        for (table, _) in STATE {
            let delete = query(format!("delete from {table} where environment = $1 and asset = $2"));
            self.execute(delete.bind(&here).bind(key.as_str())).await?;
        }
        for (table, column) in [("refs", "moved_in"), ("partitions", "moved_in"), ("events", "commit_id")] {
            let update =
                format!("update {table} set {column} = $1 where environment = $2 and asset = $3 and {column} > $4");
            self.execute(query(update).bind(commit).bind(from).bind(key.as_str()).bind(child.commit.0)).await?;
        }
        for table in STATE.map(|(table, _)| table).into_iter().chain(["events", "materializations"]) {
            let update = format!(
                "update {table} set environment = $1 where environment = $2 and asset = $3 and environment <> 'prod'"
            );
            self.execute(query(update).bind(&here).bind(from).bind(key.as_str())).await?;
        }
        Ok(())
    }

    /// Lets the alerts that a passing environment has gathered be posted.
    pub async fn release_alerts(&mut self, of: &Environment) -> Result<()> {
        self.execute(query("update outbox set environment = 'prod' where environment = $1").bind(of.name())).await
    }

    /// For a write that no reader has had yet.
    pub async fn amend_write(&mut self, id: MaterializationId, write: &Write) -> Result<()> {
        self.execute(query("update materializations set json = $1 where id = $2").bind(encode(write)?).bind(id.0)).await
    }

    pub async fn add_promotion(&mut self, promotion: &PromotionRecord) -> Result<()> {
        let insert = query("insert into promotions (commit_id, json) values ($1, $2)").bind(self.numbered().await?);
        self.execute(insert.bind(encode(promotion)?)).await
    }

    pub async fn last_promotion(&mut self) -> Result<Option<(CommitId, PromotionRecord)>> {
        let found = self.first(query("select commit_id, json from promotions order by commit_id desc limit 1")).await?;
        found.map(|(commit, json): (i64, String)| Ok((CommitId(commit), decode(&json)?))).transpose()
    }

    pub async fn remove_promotion(&mut self, commit: CommitId) -> Result<()> {
        self.execute(query("delete from promotions where commit_id = $1").bind(commit.0)).await
    }
}
