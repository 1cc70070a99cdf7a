//! What PostgreSQL's clients expect of a database besides queries: `pg_catalog` and `information_schema`, the functions that go
//! with them, the statements of a session, and the types of the protocol.

mod functions;
mod listing;
pub mod statements;
pub mod types;

use std::collections::HashMap;
use std::sync::LazyLock;

pub(crate) use self::functions::{function, is_function};
pub use self::listing::{Client, ListedTable, Listing, MemoryTable};

/// The text of each view, by its name.
static VIEWS: LazyLock<HashMap<String, String>> = LazyLock::new(|| {
    let sections = include_str!("views.sql").split("\n-- ").skip(1).filter_map(|section| section.split_once('\n'));
    let column = |own: &str| {
        own.split_once(':').map_or(format!("null::bigint as {own}"), |(name, kind)| format!("null::{kind} as {name}"))
    };
    let empty = EMPTY.iter().map(|(name, columns)| {
        let columns: Vec<_> = columns.split(' ').map(column).collect();
        (name.replace('.', "/"), format!("select {} where false", columns.join(", ")))
    });
    sections.map(|(name, text)| (name.replace('.', "/"), text.to_owned())).chain(empty).collect()
});

/// The catalogs of what puppi has none of, with the columns that tools join them by or select. A column with no type is a number.
const EMPTY: &[(&str, &str)] = &[
    ("pg_catalog.pg_attrdef", "oid adrelid adnum adbin:text"),
    ("pg_catalog.pg_auth_members", "roleid member"),
    ("pg_catalog.pg_collation", "oid collname:text collnamespace"),
    (
        "pg_catalog.pg_constraint",
        "oid conname:text connamespace contype:text conrelid contypid conindid confrelid conparentid conkey:bigint[] confkey:bigint[] condeferrable:bool condeferred:bool convalidated:bool",
    ),
    ("pg_catalog.pg_depend", "classid objid objsubid refclassid refobjid refobjsubid deptype:text"),
    ("pg_catalog.pg_enum", "oid enumtypid enumsortorder:float enumlabel:text"),
    ("pg_catalog.pg_extension", "oid extname:text extnamespace extversion:text"),
    ("pg_catalog.pg_foreign_table", "ftrelid ftserver"),
    (
        "pg_catalog.pg_index",
        "indexrelid indrelid indnatts indnkeyatts indisunique:bool indisprimary:bool indisvalid:bool indkey:bigint[]",
    ),
    ("pg_catalog.pg_indexes", "schemaname:text tablename:text indexname:text indexdef:text"),
    ("pg_catalog.pg_inherits", "inhrelid inhparent inhseqno"),
    ("pg_catalog.pg_matviews", "schemaname:text matviewname:text definition:text"),
    ("pg_catalog.pg_opclass", "oid opcname:text opcdefault:bool"),
    ("pg_catalog.pg_partitioned_table", "partrelid"),
    ("pg_catalog.pg_policy", "oid polname:text polrelid"),
    ("pg_catalog.pg_proc", "oid proname:text pronamespace prolang prorettype prokind:text"),
    ("pg_catalog.pg_publication", "oid pubname:text"),
    ("pg_catalog.pg_publication_namespace", "oid pnpubid pnnspid"),
    ("pg_catalog.pg_publication_rel", "oid prpubid prrelid"),
    ("pg_catalog.pg_range", "rngtypid rngsubtype rngmultitypid"),
    ("pg_catalog.pg_rewrite", "oid rulename:text ev_class"),
    ("pg_catalog.pg_sequence", "seqrelid"),
    ("pg_catalog.pg_shdescription", "objoid classoid description:text"),
    ("pg_catalog.pg_statistic_ext", "oid stxrelid stxname:text"),
    ("pg_catalog.pg_trigger", "oid tgrelid tgname:text"),
    ("pg_catalog.pg_views", "schemaname:text viewname:text viewowner:text definition:text"),
    (
        "information_schema.constraint_column_usage",
        "table_schema:text table_name:text column_name:text constraint_schema:text constraint_name:text",
    ),
    (
        "information_schema.key_column_usage",
        "constraint_catalog:text constraint_schema:text constraint_name:text table_catalog:text table_schema:text table_name:text column_name:text ordinal_position",
    ),
    ("information_schema.referential_constraints", "constraint_schema:text constraint_name:text"),
    ("information_schema.routines", "routine_schema:text routine_name:text routine_type:text"),
    (
        "information_schema.table_constraints",
        "constraint_catalog:text constraint_schema:text constraint_name:text table_catalog:text table_schema:text table_name:text constraint_type:text",
    ),
    ("information_schema.views", "table_catalog:text table_schema:text table_name:text view_definition:text"),
];

/// The full name of the system's table that a name means. Only a client may leave `pg_catalog` out, since an asset can have any key.
pub(crate) fn table_named(written: &str, is_client: bool) -> Option<String> {
    let name = written.to_lowercase();
    if name.starts_with("pg_catalog/") || name.starts_with("information_schema/") {
        return Some(name);
    }
    (is_client && name.starts_with("pg_")).then(|| format!("pg_catalog/{name}")).filter(|name| VIEWS.contains_key(name))
}

pub(crate) fn view(name: &str) -> Option<&'static str> {
    VIEWS.get(name).map(String::as_str)
}

pub(crate) fn views() -> impl Iterator<Item = String> {
    VIEWS.keys().map(|name| name.replace('/', "."))
}

pub(crate) fn is_always_empty(name: &str) -> bool {
    EMPTY.iter().any(|(own, _)| own.replace('.', "/") == name)
}
