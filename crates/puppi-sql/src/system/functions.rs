//! The functions with which clients ask about the database and their session.

use std::sync::Arc;

use puppi_core::sql_text::identifier;
use puppi_core::{Error, Result};

use super::listing::{Client, ListedTable, Listing, schema_oid};
use super::types::{self, ClientType};
use crate::functions::datum::Datum;
use crate::types::Type;

pub struct Facts {
    pub client: Arc<Client>,
    pub listing: Arc<Listing>,
}

type Body = fn(&Facts, &[Datum]) -> Result<Datum<'static>>;

/// Names; the type of each argument that is looked at and of the result, as `n`umber, `t`ext, `b`oolean or `l`ist of text; and the body.
const FUNCTIONS: &[(&str, &str, Body)] = &[
    ("version", "t", |facts, _| {
        let version = facts.client.setting("server_version").map_or("", |own| &own.1);
        Ok(format!("PostgreSQL {version} (puppi {})", env!("CARGO_PKG_VERSION")).into())
    }),
    ("current_database current_catalog", "t", |facts, _| Ok(facts.client.database.clone().into())),
    ("current_user session_user current_role user pg_get_userbyid", "t", |facts, _| {
        Ok(facts.client.user.clone().into())
    }),
    ("current_schema", "t", |facts, _| Ok(facts.client.search_path().first().map(ToString::to_string).into())),
    ("current_schemas", "bl", |facts, a| {
        let implied = a[0].boolean().then_some("pg_catalog");
        Ok(implied.into_iter().chain(facts.client.search_path()).map(String::from).collect())
    }),
    ("current_setting", "tt", |facts, a| match facts.client.setting(a[0].text()) {
        Some((_, value)) => Ok(value.clone().into()),
        None => Err(Error::invalid(format!("there is no setting {}", a[0].text()))),
    }),
    ("pg_backend_pid", "n", |facts, _| Ok(i64::from(facts.client.process).into())),
    ("pg_encoding_to_char getdatabaseencoding pg_client_encoding", "t", |_, _| Ok(String::from("UTF8").into())),
    ("pg_table_is_visible", "nb", |facts, a| Ok(facts.table(&a[0]).map(|own| facts.is_visible(own)).into())),
    ("pg_type_is_visible pg_function_is_visible pg_collation_is_visible pg_has_role", "b", |_, _| Ok(true.into())),
    ("pg_is_in_recovery pg_is_other_temp_schema pg_relation_is_publishable", "b", |_, _| Ok(false.into())),
    ("pg_my_temp_schema", "n", |_, _| Ok(0_i64.into())),
    ("_has_privilege", "tb", |_, a| {
        Ok(a[0]
            .text()
            .split(',')
            .any(|own| ["select", "usage", "connect"].contains(&&*own.trim().to_lowercase()))
            .into())
    }),
    ("obj_description", "nt", |facts, a| Ok(facts.table(&a[0]).and_then(|own| own.description.clone()).into())),
    (
        "col_description shobj_description pg_get_expr pg_get_constraintdef pg_get_indexdef pg_get_viewdef pg_get_serial_sequence \
         pg_get_partkeydef pg_table_size pg_relation_size pg_total_relation_size pg_database_size pg_size_pretty",
        "t",
        |_, _| Ok(Datum::Null),
    ),
    ("format_type", "nnt", |_, a| {
        let modifier = if a[1].is_null() { -1 } else { a[1].integer() as i32 };
        Ok(ClientType::numbered(a[0].integer() as u32).map(|own| ClientType { modifier, ..own }.spelling()).into())
    }),
    ("to_regtype _regtype_oid", "tn", |_, a| {
        let name = a[0].text().trim_start_matches("pg_catalog.");
        Ok(types::ALL.iter().find(|own| own.name == name || own.spelling == name).map(|own| i64::from(own.oid)).into())
    }),
    ("_regtype_name", "nt", |_, a| {
        Ok(ClientType::numbered(a[0].integer() as u32).map_or("-".into(), ClientType::spelling).into())
    }),
    ("to_regclass", "tn", |facts, a| Ok(facts.oid_named(a[0].text()).into())),
    ("_regclass_oid", "tn", |facts, a| {
        let missing = || Error::not_found(format!("there is no table {}", a[0].text()));
        Ok(a[0].text().parse().ok().or_else(|| facts.oid_named(a[0].text())).ok_or_else(missing)?.into())
    }),
    ("_regclass_name", "nt", |facts, a| {
        let name = |own: &ListedTable| {
            if facts.is_visible(own) {
                spelt(&own.name)
            } else {
                format!("{}.{}", spelt(&own.schema), spelt(&own.name))
            }
        };
        Ok(facts.table(&a[0]).map(name).into())
    }),
    ("to_regnamespace _regnamespace_oid", "tn", |_, a| Ok(schema_oid(a[0].text().trim_matches('"')).into())),
    ("_regnamespace_name", "nt", |facts, a| {
        let schemas = facts.listing.0.values().map(|own| own.schema.as_str()).chain(["pg_catalog", "public"]);
        Ok({ schemas }.find(|own| schema_oid(own) == a[0].integer()).map(spelt).into())
    }),
];

fn spelt(name: &str) -> String {
    let is_plain = name.chars().all(|own| own.is_ascii_lowercase() || own.is_ascii_digit() || own == '_');
    if is_plain { name.into() } else { identifier(name) }
}

impl Facts {
    fn table(&self, oid: &Datum) -> Option<&ListedTable> {
        self.listing.0.get(&oid.integer())
    }

    fn is_visible(&self, table: &ListedTable) -> bool {
        self.client.search_path().contains(&table.schema.as_str())
    }

    fn oid_named(&self, written: &str) -> Option<i64> {
        let name = written.replace('"', "").replace('.', "/");
        let is_named = |own: &ListedTable| {
            format!("{}/{}", own.schema, own.name) == name || own.name == name && self.is_visible(own)
        };
        let of_system =
            [("pg_type", 1247), ("pg_proc", 1255), ("pg_class", 1259), ("pg_constraint", 2606), ("pg_namespace", 2615)];
        let of_system =
            of_system.iter().find(|(own, _)| *own == name.trim_start_matches("pg_catalog/")).map(|own| own.1);
        of_system.or_else(|| self.listing.0.iter().find(|(_, own)| is_named(own)).map(|(oid, _)| *oid))
    }
}

pub struct Function {
    /// Whether it looks at its last argument, and not at its first ones.
    pub takes_last: bool,
    pub parameters: Vec<Type>,
    pub result: Type,
    body: Body,
}

impl Function {
    pub fn with(
        &self,
        client: Arc<Client>,
        listing: Arc<Listing>,
    ) -> impl for<'a> Fn(&[Datum<'a>]) -> Result<Datum<'a>> + use<> {
        let (facts, body) = (Facts { client, listing }, self.body);
        move |given| if given.first().is_some_and(Datum::is_null) { Ok(Datum::Null) } else { body(&facts, given) }
    }
}

pub fn function(name: &str) -> Option<Function> {
    let takes_last = name.starts_with("has_") && name.ends_with("_privilege");
    let name = if takes_last { "_has_privilege" } else { name };
    let (_, kinds, body) = FUNCTIONS.iter().find(|(names, ..)| names.split_whitespace().any(|own| own == name))?;
    let kind = |letter| match letter {
        'n' => Type::Integer,
        'b' => Type::Boolean,
        'l' => Type::Text.list(),
        _ => Type::Text,
    };
    let mut parameters: Vec<_> = kinds.chars().map(kind).collect();
    Some(Function { takes_last, result: parameters.pop()?, parameters, body: *body })
}

pub fn is_function(name: &str) -> bool {
    function(name).is_some()
}
