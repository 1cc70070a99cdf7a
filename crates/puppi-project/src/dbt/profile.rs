//! The target of `profiles.yml`. It gives the dialect and the names of tables, and for PostgreSQL, where to read sources.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use puppi_core::declare::dialect::Dialect;
use puppi_core::{Error, Result};
use puppi_runtime::jinja::{Renderer, Templates, Variable};
use serde_json::{Map, Value, json};
use url::Url;

use super::{CONFIG_FILE, items, text};
use crate::frontend::Folder;
use crate::sql::settings::Settings;
use crate::working_tree::text_of;
use crate::yaml;

const FILE: &str = "profiles.yml";
/// With a target's name after it, the variable that has the URL of its database. The URL is never stored.
const URL_VARIABLE: &str = "DBT_URL_";
/// The package whose vars `dbt_project.yml` sees, which are only those of the command line.
pub const IN_PROJECT_FILE: &str = "dbt_project.yml";

/// DuckDB's settings that change what a query gives, and their usual values.
const USUAL: [(&str, &[&str]); 9] = [
    ("timezone", &["utc", "etc/utc"]),
    ("calendar", &["gregorian"]),
    ("default_null_order", &["nulls_last", "nulls last"]),
    ("null_order", &["nulls_last", "nulls last"]),
    ("default_order", &["asc", "ascending"]),
    ("default_collation", &[""]),
    ("integer_division", &["false"]),
    ("ieee_floating_point_ops", &["true"]),
    ("scalar_subquery_error_on_multiple_rows", &["true"]),
];

pub struct Profile {
    pub dialect: Dialect,
    /// What `target` gives.
    pub target: Value,
    pub vars: Map<String, Value>,
    pub has_database: bool,
    pub url_variable: Option<String>,
    /// Why no model would have dbt's rows.
    pub refusal: Option<String>,
}

/// A target as it is written. Each of its settings is rendered only if it is needed.
struct Output<'a> {
    name: String,
    settings: Value,
    renderer: Renderer,
    variable: &'a Variable,
}

impl<'a> Output<'a> {
    fn find(
        root: &Path,
        target: Option<&str>,
        vars: &Map<String, Value>,
        variable: &'a Variable,
    ) -> Result<Option<Self>> {
        let home = variable("HOME").map(|own| Path::new(&own).join(".dbt"));
        let folders =
            variable("DBT_PROFILES_DIR").map_or(vec![Some(PathBuf::new()), home], |own| vec![Some(own.into())]);
        let Some(file) = folders.into_iter().flatten().map(|own| own.join(FILE)).find(|own| root.join(own).is_file())
        else {
            return Ok(None);
        };
        let renderer =
            Renderer::new(Templates { vars: [(String::new(), vars.clone())].into(), ..Templates::default() });
        let rendered =
            |value: &Value| renderer.setting("", value, variable).map(|own| text(&own)).map_err(|own| own.within(FILE));
        let project = yaml::parse_as_dbt(CONFIG_FILE, &text_of(root, CONFIG_FILE)?)?;
        // The file has passwords, so none of its lines is shown.
        let all = yaml::parse_as_dbt(FILE, &text_of(root, &file.to_string_lossy())?).map_err(|own| own.at(None))?;
        let Some(profile) = variable("DBT_PROFILE").or(rendered(&project["profile"])?).and_then(|name| all.get(name))
        else {
            return Ok(None);
        };
        let name = match target.map(String::from).or_else(|| variable("DBT_TARGET")) {
            Some(name) => name,
            None => rendered(&profile["target"])?.unwrap_or("default".into()),
        };
        let known = profile["outputs"].as_object().into_iter().flat_map(Map::keys);
        let missing = || Error::project(format!("{FILE} has no target \"{name}\"")).suggest(&name, known);
        let settings = profile["outputs"].get(&name).ok_or_else(missing)?.clone();
        Ok(Some(Self { name, settings, renderer, variable }))
    }

    /// By the first of these names that it has.
    fn get(&self, names: &[&str]) -> Result<Option<String>> {
        let Some(value) = names.iter().find_map(|name| self.settings.get(name)) else { return Ok(None) };
        self.renderer.setting("", value, self.variable).map(|own| text(&own)).map_err(|own| own.within(FILE))
    }
}

impl Profile {
    pub fn read(Folder { root, arguments, variable, .. }: &Folder<'_>) -> Result<Self> {
        let vars = match arguments.vars.as_deref().map(|own| yaml::parse_as_dbt("--vars", own)).transpose()? {
            None | Some(Value::Null) => Map::new(),
            Some(Value::Object(own)) => own,
            Some(_) => return Err(Error::usage("--vars must give names and values, such as '{days: 7}'")),
        };
        let named = Settings::read(root)?.map(|own| own.dialect()).transpose()?.flatten();
        let output = Output::find(root, arguments.target.as_deref(), &vars, variable)?;
        let get = |names: &[&str]| output.as_ref().map_or(Ok(None), |own| own.get(names));
        let kind = get(&["type"])?;
        let dialect = named.or_else(|| kind.as_ref()?.parse().ok()).ok_or_else(|| {
            let cause = match &kind {
                Some(kind) => format!("the profile is for {kind}, whose SQL could give other values here"),
                None => {
                    format!("the project's profile is in no {FILE}, here or in ~/.dbt, so its dialect is not known")
                }
            };
            Error::project(cause).hint("write `dialect: duckdb` or `dialect: postgres` in a file puppi.yml")
        })?;
        let is_duckdb = kind.as_deref().map_or(dialect == Dialect::DuckDb, |own| own == "duckdb");
        let path = get(&["path"])?.filter(|own| is_duckdb && !own.starts_with(":memory:"));
        let of_path = path
            .as_deref()
            .and_then(|own| Path::new(own.split('?').next()?.trim_start_matches("md:")).file_stem()?.to_str());
        let database =
            get(&["database", "dbname", "project", "catalog"])?.unwrap_or(of_path.unwrap_or("memory").into());
        let schema = get(&["schema", "dataset"])?.unwrap_or(if is_duckdb { "main" } else { "public" }.into());
        let name = output.as_ref().map(|own| own.name.clone()).or(arguments.target.clone()).unwrap_or("default".into());
        let settings = output.as_ref().map_or(&Value::Null, |own| &own.settings);
        let changes_values = |(name, value): &(&String, &Value)| {
            let (name, value) = (name.to_lowercase(), text(value).unwrap_or_default().to_lowercase());
            USUAL.iter().any(|(own, usual)| *own == name && !usual.contains(&&*value))
        };
        let unusual = settings["settings"].as_object().into_iter().flatten().find(changes_values);
        let is_stored = path.as_ref().is_some_and(|own| own.contains(':') || root.join(own).exists());
        Ok(Self {
            dialect,
            target: json!({
                "name": name, "target_name": name, "type": dialect, "database": database, "dbname": database, "schema": schema,
                "threads": settings["threads"].as_u64().unwrap_or(1),
            }),
            vars,
            has_database: kind.is_some() && (!is_duckdb || is_stored || !items(&settings["attach"]).is_empty()),
            url_variable: (kind.as_deref() == Some("postgres")).then(|| format!("{URL_VARIABLE}{name}")),
            refusal: unusual.map(|(name, value)| {
                format!(
                    "the profile sets {name} to {value}, which would change what its SQL gives and is not supported"
                )
            }),
        })
    }
}

/// The URL of a target's PostgreSQL, as the profile has it now.
pub fn derived_variable(
    root: &Path,
    name: &str,
    all: impl FnOnce() -> HashMap<String, String>,
) -> Result<Option<String>> {
    let Some(target) = name.strip_prefix(URL_VARIABLE) else { return Ok(None) };
    let all = all();
    let variable: Variable = Arc::new(move |name| all.get(name).cloned());
    let Some(output) = Output::find(root, Some(target), &Map::new(), &variable)? else { return Ok(None) };
    let invalid = || Error::project(format!("{FILE}: the target \"{target}\" has no valid host and port"));
    let escaped = |names: &[&str]| {
        let own = output.get(names)?.unwrap_or_default();
        Ok::<_, Error>(url::form_urlencoded::byte_serialize(own.as_bytes()).collect::<String>().replace('+', "%20"))
    };
    let (port, password) = (output.get(&["port"])?.unwrap_or("5432".into()), escaped(&["password", "pass"])?);
    let password = if password.is_empty() { password } else { format!(":{password}") };
    let [user, host, database] = [&["user"][..], &["host"], &["dbname", "database"]].map(escaped);
    let mut url =
        Url::parse(&format!("postgres://{}{password}@{}:{port}/{}", user?, host?, database?)).map_err(|_| invalid())?;
    for name in ["sslmode", "sslcert", "sslkey", "sslrootcert"] {
        output.get(&[name])?.iter().for_each(|value| _ = url.query_pairs_mut().append_pair(name, value));
    }
    Ok(Some(url.into()))
}
