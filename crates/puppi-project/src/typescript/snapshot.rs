//! Following a project's imports, and compiling each of its own files. Packages stay where they are.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};

use crate::working_tree::{read, relative_path};
use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::IndexMap;
use itertools::Itertools;
use oxc_resolver::{ResolveError, ResolveOptions, Resolver, TsconfigDiscovery};
use puppi_core::{Digest, Error, Result};
use puppi_runtime::node::compile::{Compiled, compile};
use puppi_runtime::node::sdk;
use serde_json::json;

/// A snapshot is unpacked three folders below the project, such as in `.puppi/code/<digest>/`, so
/// that Node finds the project's `node_modules` from it.
pub const PROJECT_FROM_SNAPSHOT: &str = "../../../";
const LOCK_FILES: [&str; 5] = ["package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock"];

pub struct Module {
    /// From the project's folder.
    pub path: String,
    pub source: String,
    /// Compiled. Its first line is ours, and points `import.meta` and the like at the source.
    pub code: String,
    source_map: String,
}

impl Module {
    pub fn runnable(&self) -> String {
        format!(
            "{}//# sourceMappingURL=data:application/json;base64,{}\n",
            self.code,
            BASE64_STANDARD.encode(&self.source_map)
        )
    }
}

/// A file and all of the project's files that it imports, by their names in the snapshot. It comes first.
pub struct Snapshot {
    pub modules: IndexMap<String, Module>,
}

impl Snapshot {
    pub fn take(root: &Path, entry: &Path) -> Result<Self> {
        let mut walk = Walk { root, resolver: resolver(), names: IndexMap::new(), queue: VecDeque::new() };
        walk.enqueue(entry);
        let mut modules = IndexMap::new();
        while let Some((file, name)) = walk.queue.pop_front() {
            modules.insert(name, walk.compile(&file)?);
        }
        Ok(Self { modules })
    }

    pub fn entry(&self) -> &str {
        self.modules.first().map_or("", |(name, _)| name)
    }

    pub fn sources(&self) -> impl Iterator<Item = (String, Digest)> {
        self.modules.values().map(|module| (module.path.clone(), Digest::of(&module.source)))
    }
}

pub fn lock_file_digest(root: &Path) -> Option<Digest> {
    root.ancestors()
        .cartesian_product(LOCK_FILES)
        .find_map(|(folder, name)| fs::read(folder.join(name)).ok())
        .map(Digest::of)
}

fn resolver() -> Resolver {
    let strings = |all: &[&str]| all.iter().map(ToString::to_string).collect();
    Resolver::new(ResolveOptions {
        tsconfig: Some(TsconfigDiscovery::Auto),
        extensions: strings(&[".ts", ".tsx", ".mts", ".js", ".mjs", ".cjs", ".json"]),
        extension_alias: vec![
            (".js".into(), strings(&[".ts", ".tsx", ".js"])),
            (".mjs".into(), strings(&[".mts", ".mjs"])),
            (".cjs".into(), strings(&[".cts", ".cjs"])),
        ],
        condition_names: strings(&["node", "import"]),
        builtin_modules: true,
        ..ResolveOptions::default()
    })
}

struct Walk<'a> {
    root: &'a Path,
    resolver: Resolver,
    names: IndexMap<PathBuf, String>,
    queue: VecDeque<(PathBuf, String)>,
}

impl Walk<'_> {
    /// The file's name in the snapshot, which is flat.
    fn enqueue(&mut self, file: &Path) -> String {
        if let Some(name) = self.names.get(file) {
            return name.clone();
        }
        let path = relative_path(self.root, file);
        let stem =
            file.file_stem().unwrap_or_default().to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        // Node goes by the extension, so the kind of module must be known before an importer is printed.
        let may_be_commonjs = [".js", ".cjs", ".cts"].iter().any(|extension| path.ends_with(extension));
        let is_commonjs = may_be_commonjs
            && read(file)
                .is_ok_and(|text| compile(&path, &text, &mut |_| Ok(None)).is_ok_and(|compiled| compiled.is_commonjs));
        let extension = if is_commonjs { "cjs" } else { "mjs" };
        let name = format!("{stem:.60}-{:.12}.{extension}", Digest::of(&path).to_string());
        self.names.insert(file.to_owned(), name.clone());
        self.queue.push_back((file.to_owned(), name.clone()));
        name
    }

    fn compile(&mut self, file: &Path) -> Result<Module> {
        let path = relative_path(self.root, file);
        let source = read(file).map_err(|cause| Error::project(format!("cannot read {path}: {cause}")))?;
        let compiled = match path.ends_with(".json") {
            true => compile(&format!("{path}.mjs"), &json_module(&path, &source)?, &mut |_| Ok(None))?,
            false => compile(&path, &source, &mut |specifier| self.link(file, specifier))?,
        };
        let url = url_of(&path);
        let source_map = json!({ "version": 3, "sources": [url], "names": compiled.names, "mappings": format!(";{}", compiled.mappings) });
        let code = format!("{}\n{}", prelude(&compiled, &url), compiled.code);
        Ok(Module { path, source, code, source_map: source_map.to_string() })
    }

    fn link(&mut self, importer: &Path, specifier: &str) -> Result<Option<String>> {
        if specifier == sdk::PACKAGE {
            return Ok(Some(format!("./{}", sdk::file("index"))));
        }
        let found = match self.resolver.resolve_file(importer, specifier) {
            Ok(found) => found.into_path_buf(),
            Err(ResolveError::Builtin { .. }) => return Ok(None),
            Err(_) if specifier.starts_with("node:") || specifier.starts_with("data:") => return Ok(None),
            Err(cause) => return Err(unresolved(importer, specifier, &cause)),
        };
        if !found.strip_prefix(self.root).unwrap_or(&found).components().any(|part| part.as_os_str() == "node_modules")
        {
            return Ok(Some(format!("./{}", self.enqueue(&found))));
        }
        // Node resolves a package's name from the snapshot. Where that would find something else, or
        // where the import leaves out an extension that Node insists on, it is given the file itself.
        let strict = ResolveOptions { fully_specified: true, tsconfig: None, ..self.resolver.options().clone() };
        let by_node = self.resolver.clone_with_options(strict).resolve(self.root, specifier);
        let same = !specifier.starts_with('.') && by_node.is_ok_and(|by_node| by_node.path() == found);
        Ok((!same).then(|| url_of(&relative_path(self.root, &found))))
    }
}

fn unresolved(importer: &Path, specifier: &str, cause: &ResolveError) -> Error {
    if !matches!(cause, ResolveError::NotFound(_) | ResolveError::ExtensionAlias(..)) {
        return Error::project(format!("cannot import \"{specifier}\": {cause}"));
    }
    let error = Error::project(format!("cannot find \"{specifier}\""));
    let Some((folder, _)) = specifier.rsplit_once('/').filter(|_| specifier.starts_with('.')) else {
        let package = specifier.split('/').take(if specifier.starts_with('@') { 2 } else { 1 }).join("/");
        return error
            .hint(format!("if it is a package, run `npm install {package}`"))
            .suggest(specifier, [sdk::PACKAGE]);
    };
    let neighbours = fs::read_dir(importer.with_file_name(folder)).into_iter().flatten().flatten();
    let neighbours =
        neighbours.map(|entry| format!("{folder}/{}", entry.file_name().to_string_lossy().replace(".ts", ".js")));
    error.suggest(specifier, neighbours.sorted())
}

fn json_module(path: &str, source: &str) -> Result<String> {
    let value: serde_json::Value =
        serde_json::from_str(source).map_err(|cause| Error::project(format!("{path} is not valid JSON: {cause}")))?;
    let names = value
        .as_object()
        .into_iter()
        .flat_map(|object| object.keys())
        .filter(|name| puppi_core::sql_text::is_plain_name(name));
    let named = names
        .filter(|name| *name != "default")
        .take(1000)
        .map(|name| format!("const _{name} = data.{name}; export {{ _{name} as {name} }};\n"));
    Ok(format!("const data = JSON.parse({});\nexport default data;\n{}", json!(source), named.collect::<String>()))
}

/// Code that locates files beside itself should find them in the project, not in the snapshot.
fn prelude(compiled: &Compiled, url: &str) -> String {
    let uses = |name: &str| compiled.globals.iter().any(|global| global == name);
    let url = json!(url);
    if compiled.is_commonjs {
        let locate = format!(
            "__filename = require('node:url').fileURLToPath(new URL({url}, require('node:url').pathToFileURL(__filename))); \
             __dirname = require('node:path').dirname(__filename);"
        );
        return if uses("__dirname") || uses("__filename") { locate } else { String::new() };
    }
    let shims = [("require", "$require"), ("__filename", "import.meta.filename"), ("__dirname", "import.meta.dirname")];
    let shims: String =
        shims.iter().filter(|(name, _)| uses(name)).map(|(name, value)| format!(" const {name} = {value};")).collect();
    if shims.is_empty() && !compiled.code.contains("import.meta") {
        return String::new();
    }
    format!(
        "import * as $url from 'node:url'; import * as $path from 'node:path'; import * as $module from 'node:module'; \
         const $require = $module.createRequire(import.meta.url); import.meta.url = new URL({url}, import.meta.url).href; \
         import.meta.filename = $url.fileURLToPath(import.meta.url); import.meta.dirname = $path.dirname(import.meta.filename);{shims}"
    )
}

/// A project's file as a URL from the snapshot.
fn url_of(path: &str) -> String {
    let escaped = path.replace('%', "%25").replace('#', "%23").replace('?', "%3F").replace('\\', "%5C");
    format!("{PROJECT_FROM_SNAPSHOT}{escaped}")
}
