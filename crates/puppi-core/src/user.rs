//! Whom an operation works for, and what each role may do.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;
use serde_json::Value;
use ts_rs::TS;

use crate::{Error, ErrorKind, Result};

const LONGEST_NAME: usize = 63;

/// Each may do all that those before it may.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum UserRole {
    /// Reads what has been published.
    Viewer,
    /// Reads held rows and logs too, and runs, releases and rolls back.
    Operator,
    /// Deploys and promotes too.
    Admin,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, TS)]
pub struct User {
    /// Whom the history names.
    pub name: String,
    pub role: UserRole,
}

impl UserRole {
    pub const ALL: [Self; 3] = [Self::Viewer, Self::Operator, Self::Admin];

    pub fn name(self) -> &'static str {
        match self {
            Self::Viewer => "viewer",
            Self::Operator => "operator",
            Self::Admin => "admin",
        }
    }
}

impl fmt::Display for UserRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for UserRole {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|role| role.name() == name);
        found
            .ok_or_else(|| Error::usage(format!("there is no role \"{name}\"")).hint("it is viewer, operator or admin"))
    }
}

impl User {
    /// Whoever can open the project's folder can do anything.
    pub fn admin(name: impl Into<String>) -> Self {
        Self { name: name.into(), role: UserRole::Admin }
    }

    pub fn new(name: &str, role: UserRole) -> Result<Self> {
        let is_plain = name.chars().all(|own| own.is_alphanumeric() || "-_.@".contains(own));
        if !is_plain || !(1..=LONGEST_NAME).contains(&name.len()) {
            return Err(Error::usage(format!("\"{name}\" cannot be the name of a user"))
                .hint(format!("use up to {LONGEST_NAME} letters, digits, -, _, . and @")));
        }
        Ok(Self { name: name.into(), role })
    }

    /// `what` is such as "read held rows".
    pub fn require(&self, role: UserRole, what: &str) -> Result<()> {
        if self.role >= role {
            return Ok(());
        }
        let refusal = format!("{} has the role {}, and only an {role} may {what}", self.name, self.role);
        Err(Error::new(ErrorKind::Forbidden, refusal).hint("ask for a token that has that role"))
    }

    /// Whether they may see what can quote a value that was never published: details of checks, errors and logs.
    pub fn sees_evidence(&self) -> bool {
        self.role >= UserRole::Operator
    }
}

/// Takes the evidence out of any answer, by the names of its members, so that a new answer is safe from the start.
pub fn hide_evidence(answer: &mut Value) {
    match answer {
        Value::Array(items) => {
            items.retain(|item| item["held"] != true);
            items.iter_mut().for_each(hide_evidence);
        }
        Value::Object(members) => {
            // Even a write's columns can be values, where a file had no header.
            let is_held = members.get("published") == Some(&Value::Bool(false));
            for (name, value) in members {
                match (name.as_str(), &*value) {
                    ("error", Value::String(_)) => *value = "only an operator may see why".into(),
                    ("detail" | "where" | "note", Value::String(_)) => *value = Value::Null,
                    ("steps" | "set", Value::Array(_)) => *value = Value::Array(Vec::new()),
                    ("cursor", _) if is_held => *value = Value::Null,
                    ("columns", _) if is_held => *value = Value::Array(Vec::new()),
                    _ => hide_evidence(value),
                }
            }
        }
        _ => {}
    }
}
