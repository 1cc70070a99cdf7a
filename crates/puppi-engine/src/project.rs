//! A project folder, and the things that its operations share. Each is set up only when needed.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use puppi_catalog::{Actor, Catalog, Transaction};
use puppi_core::declare::deployment::{Deployment, Locations};
use puppi_core::user::User;
use puppi_core::{Action, AssetKey, Context, Environment, Error, Result};
use puppi_project::{Arguments, FRONTENDS, Frontend};
use puppi_sql::Sql;
use puppi_table::{Staging, Storage};
use tokio::sync::OnceCell;

use crate::locks::{self, Locks};
use crate::secrets::Secrets;
use crate::{Report, Reporter};

const STATE_FOLDER: &str = ".puppi";

#[derive(Clone)]
pub struct Project(Arc<Shared>, Arc<Operation>);

/// Where an operation works, for whom, and whom it tells how it is getting on.
#[derive(Clone)]
pub struct OperationContext {
    pub environment: Environment,
    pub user: User,
    pub reporter: Reporter,
    /// What the working tree is loaded with.
    pub arguments: Arguments,
}

/// What all of a process's operations share.
struct Shared {
    root: PathBuf,
    /// The language of its config file.
    frontend: &'static dyn Frontend,
    locations: Locations,
    /// It acts as if it had no catalog, whatever is stored.
    is_detached: bool,
    catalog: OnceCell<Catalog>,
    storage: OnceCell<Storage>,
    claimed: OnceCell<()>,
    sql: OnceCell<Sql>,
}

struct Operation {
    context: OperationContext,
    /// The shared catalog, acting for this context.
    catalog: OnceCell<Catalog>,
    /// Whose writes it reads and changes: the context's environment, or a passing one that stands in for it.
    writes_of: Environment,
    process: Arc<Process>,
}

/// What an operation holds, in whichever environment it works.
#[derive(Default)]
struct Process {
    locks: OnceCell<Box<dyn Locks>>,
    /// Set once its folder in `.puppi` would outlast a power cut.
    has_staged: OnceCell<()>,
}

impl Operation {
    fn new(context: OperationContext) -> Arc<Self> {
        Arc::new(Self {
            writes_of: context.environment.clone(),
            context,
            catalog: OnceCell::new(),
            process: Arc::default(),
        })
    }
}

impl Project {
    /// The project in `folder`, or in the nearest folder above it.
    pub fn find(folder: &Path, context: OperationContext) -> Result<Self> {
        let folder = folder
            .canonicalize()
            .map_err(|cause| Error::usage(format!("cannot open {}: {cause}", folder.display())))?;
        let found = folder.ancestors().find_map(|above| Some((above.to_owned(), puppi_project::marking(above)?)));
        let (root, frontend) = found.ok_or_else(|| {
            let files = FRONTENDS.iter().map(|frontend| frontend.config_file()).unique().join(" or ");
            Error::usage(format!("there is no {files} in {} or above it", folder.display()))
                .hint(if folder.join("puppi.yaml").exists() {
                    "rename puppi.yaml"
                } else {
                    "go to the project's folder"
                })
                .action(Action::Init, "starts a new project")
        })?;
        crate::store::locations::close_to_others(&root.join(STATE_FOLDER));
        let (locations, (catalog, storage, claimed, sql)) = (frontend.locations(&root)?, Default::default());
        Ok(Self(
            Arc::new(Shared { root, frontend, locations, is_detached: false, catalog, storage, claimed, sql }),
            Operation::new(context),
        ))
    }

    pub fn context(&self) -> &OperationContext {
        &self.1.context
    }

    pub fn environment(&self) -> &Environment {
        &self.context().environment
    }

    pub(crate) fn writes_of(&self) -> &Environment {
        &self.1.writes_of
    }

    /// The same operation, in another environment.
    pub fn in_environment(&self, environment: &Environment) -> Self {
        self.with(OperationContext { environment: environment.clone(), ..self.context().clone() }, environment)
    }

    /// The same operation, with its writes kept in another environment.
    pub(crate) fn with(&self, context: OperationContext, writes_of: &Environment) -> Self {
        let (writes_of, process) = (writes_of.clone(), self.1.process.clone());
        Self(self.0.clone(), Arc::new(Operation { context, catalog: OnceCell::new(), writes_of, process }))
    }

    /// An operation of its own, which sees the project's code and nothing that is stored.
    pub(crate) fn detached(&self, context: OperationContext) -> Self {
        let (root, frontend, (locations, catalog, storage, claimed, sql)) =
            (self.root().to_owned(), self.0.frontend, Default::default());
        Self(
            Arc::new(Shared { root, frontend, locations, is_detached: true, catalog, storage, claimed, sql }),
            Operation::new(context),
        )
    }

    /// The same project for the clients of the SQL port, with connections and memory that no run shares.
    pub fn for_clients(&self) -> Result<Self> {
        let (root, frontend, locations) = (self.root().to_owned(), self.0.frontend, self.0.locations.clone());
        let ((catalog, storage, claimed), sql) = (Default::default(), Sql::for_clients()?.into());
        let shared = Shared { root, frontend, locations, is_detached: false, catalog, storage, claimed, sql };
        Ok(Self(Arc::new(shared), Operation::new(self.context().clone())))
    }

    pub fn user(&self) -> &User {
        &self.context().user
    }

    pub(crate) fn actor(&self) -> Actor {
        Actor { environment: self.writes_of().clone(), user: self.context().user.name.clone() }
    }

    pub(crate) fn frontend(&self) -> &dyn Frontend {
        self.0.frontend
    }

    pub fn root(&self) -> &Path {
        &self.0.root
    }

    /// Tidies up before the process exits. Nothing is lost if it is never called.
    pub async fn close(&self) {
        self.leave().await;
        self.close_catalog();
        puppi_postgres::closed().await;
    }

    /// It opens again when it is next used.
    pub(crate) fn close_catalog(&self) {
        self.0.catalog.get().into_iter().for_each(Catalog::close);
    }

    /// The same project, for one operation of a process that lives on. What it reads is spared by `gc` until it leaves.
    pub fn for_operation(&self, context: OperationContext) -> Self {
        Self(self.0.clone(), Operation::new(context))
    }

    pub async fn leave(&self) {
        if let Some(locks) = self.locks_if_taken() {
            locks.leave().await;
        }
    }

    /// A variable from the environment or `.env`.
    pub fn secret(&self, name: &str) -> Result<Option<String>> {
        Secrets::of_environment(self.root(), self.environment()).reveal(name)
    }

    pub(crate) fn state_folder(&self) -> PathBuf {
        self.root().join(STATE_FOLDER)
    }

    pub fn report(&self, report: Report<'_>) {
        (self.context().reporter)(report);
    }

    /// Whether the catalog is in PostgreSQL.
    pub(crate) fn is_shared(&self) -> bool {
        self.0.locations.catalog.is_some()
    }

    pub(crate) fn locations(&self) -> &Locations {
        &self.0.locations
    }

    pub(crate) fn has_catalog(&self) -> bool {
        self.0.catalog.initialized() || self.is_shared() || !self.0.is_detached && self.catalog_file().exists()
    }

    /// The catalog, which is made if there is none.
    pub(crate) async fn catalog(&self) -> Result<&Catalog> {
        let open = || async {
            let catalog = self.open_catalog().await?;
            match crate::store::dead_runs::close_dead_runs(&catalog, &self.state_folder()).await {
                // A run that filled the disk must not keep readers and `gc` out.
                Err(error) if !error.is_unwritable() => Err(error),
                _ => Ok(catalog),
            }
        };
        let shared = self.0.catalog.get_or_try_init(open).await?;
        Ok(self.1.catalog.get_or_init(|| async { shared.for_actor(self.actor()) }).await)
    }

    /// A view of the catalog, or `None` before the first deploy. Looking creates nothing.
    pub(crate) async fn look(&self) -> Result<Option<Transaction>> {
        match self.has_catalog() {
            true => self.catalog().await?.read().await.map(Some),
            false => Ok(None),
        }
    }

    pub async fn active(&self) -> Result<Option<Deployment>> {
        match self.look().await? {
            Some(mut catalog) => catalog.active().await,
            None => Ok(None),
        }
    }

    /// A view of the catalog and its active deployment, for operations that make no sense without one.
    pub(crate) async fn look_deployed(&self) -> Result<(Transaction, Deployment)> {
        let mut catalog = self.look().await?.ok_or_else(nothing_deployed)?;
        let deployment = catalog.active().await?.ok_or_else(nothing_deployed)?;
        Ok((catalog, deployment))
    }

    pub(crate) fn locks_if_taken(&self) -> Option<&dyn Locks> {
        self.1.process.locks.get().map(Box::as_ref)
    }

    pub(crate) async fn locks(&self) -> Result<&dyn Locks> {
        let announce = || async {
            let shared = if self.is_shared() { Some(self.catalog().await?) } else { None };
            locks::announce(self.state_folder(), shared).await
        };
        self.1.process.locks.get_or_try_init(announce).await.map(Box::as_ref)
    }

    /// The first call uses the catalog, so it must not come while a transaction is open.
    pub(crate) async fn storage(&self) -> Result<&Storage> {
        self.0.storage.get_or_try_init(|| self.open_own_storage()).await
    }

    /// Like [`Project::storage`], for writing or removing files.
    pub(crate) async fn storage_to_change(&self) -> Result<&Storage> {
        let storage = self.storage().await?;
        self.0.claimed.get_or_try_init(|| self.claim(storage)).await.map(|()| storage)
    }

    /// Storage that is gone when the process ends.
    pub(crate) async fn scratch_storage(&self) -> Result<Storage> {
        Storage::scratch(&self.locks().await?.scratch().join("data"))
    }

    pub(crate) async fn stage(&self, storage: &Storage, key: &AssetKey) -> Result<Arc<Staging>> {
        let locks = self.locks().await?;
        // That folder is what later proves that its unstored files are debris.
        let sync = || async {
            std::fs::File::open(self.state_folder()).and_then(|folder| folder.sync_all()).context("cannot sync .puppi")
        };
        self.1.process.has_staged.get_or_try_init(sync).await?;
        Ok(storage.stage(key, locks.name(), &locks.scratch()))
    }

    pub async fn sql(&self) -> Result<&Sql> {
        self.0.sql.get_or_try_init(|| async { Sql::new() }).await
    }
}

pub(crate) fn nothing_deployed() -> Error {
    Error::not_found("nothing is deployed yet").action(Action::RUN_ALL, "deploys the project and builds it")
}
