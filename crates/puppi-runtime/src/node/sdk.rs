//! The SDK and the worker, embedded as TypeScript and compiled when they are first needed.

use puppi_core::Result;

use super::compile::compile;
use crate::cache::Sdk;

/// What users import.
pub const PACKAGE: &str = "@puppi/sdk";
pub const EXPORTS: [&str; 5] = ["source", "model", "destination", "env", "defineConfig"];
/// The file in a project that tells editors about the SDK.
pub const TYPES_FILE: &str = "puppi-env.d.ts";

macro_rules! embedded {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../sdk/node/", $name, ".ts")))),*] };
}

pub(super) const SDK: Sdk = Sdk { sources: SOURCES, file, compiled };

const SOURCES: &[(&str, &str)] = &embedded![
    "attempt",
    "cells",
    "channel",
    "cursor",
    "decoder",
    "describe",
    "encoder",
    "index",
    "json",
    "leftovers",
    "limits",
    "moments",
    "output",
    "reads",
    "registry",
    "returned",
    "timers",
    "worker",
    "wrap",
    "written-rows"
];

/// A compiled SDK module's file. The worker leaves files so named out of stack traces.
pub fn file(name: &str) -> String {
    format!("puppi-sdk-{name}.mjs")
}

/// Each module's file and code.
fn compiled() -> Result<Vec<(String, String)>> {
    let one = |(name, text): &(&str, &str)| {
        let mut link = |specifier: &str| {
            let sibling = specifier.strip_prefix("./").and_then(|name| name.strip_suffix(".js"));
            Ok(sibling.map(|name| format!("./{}", file(name))))
        };
        Ok((file(name), compile(&format!("{name}.ts"), text, &mut link)?.code))
    };
    SOURCES.iter().map(one).collect()
}

/// The content of [`TYPES_FILE`].
pub fn editor_types() -> String {
    let body = include_str!("../../sdk/node/api.d.ts").replace("export declare ", "export ");
    let body: String =
        body.lines().map(|line| if line.is_empty() { "\n".into() } else { format!("  {line}\n") }).collect();
    format!(
        "// Written by puppi, and rewritten when the binary's SDK changes. Commit it; do not edit it.\n\ndeclare module \"{PACKAGE}\" {{\n{body}}}\n"
    )
}

pub fn write(folder: &std::path::Path) -> Result<()> {
    SDK.write(folder)
}
