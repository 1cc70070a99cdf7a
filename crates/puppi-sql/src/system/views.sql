-- Each view follows a line that names it. They read the tables that `listing.rs` makes.

-- pg_catalog.pg_namespace
select distinct schema_oid as oid, schema as nspname, 10 as nspowner, null::text[] as nspacl from pg_catalog._tables
union values (11, 'pg_catalog', 10, null::text[]), (2200, 'public', 10, null::text[]), (13000, 'information_schema', 10, null::text[])

-- pg_catalog.pg_class
select oid, name as relname, schema_oid as relnamespace, 0 as reltype, 0 as reloftype, 10 as relowner, 2 as relam, oid as relfilenode,
  0 as reltablespace, 0 as relpages, rows::float as reltuples, 0 as relallvisible, 0 as reltoastrelid, false as relhasindex,
  false as relisshared, 'p' as relpersistence, 'r' as relkind, width as relnatts, 0 as relchecks, false as relhasrules,
  false as relhastriggers, false as relhassubclass, false as relrowsecurity, false as relforcerowsecurity, true as relispopulated,
  'd' as relreplident, false as relispartition, null::text[] as relacl, null::text[] as reloptions, null::text as relpartbound
from pg_catalog._tables

-- pg_catalog.pg_attribute
select c.oid as attrelid, c.name as attname, type_oid as atttypid, -1 as attstattarget, length as attlen, place as attnum,
  (category = 'A')::int as attndims, modifier as atttypmod, length > 0 as attbyval, 'p' as attstorage, '' as attcompression,
  not nullable as attnotnull, false as atthasdef, false as atthasmissing, '' as attidentity, '' as attgenerated, false as attisdropped,
  true as attislocal, 0 as attinhcount, 0 as attcollation, null::text[] as attacl, null::text[] as attoptions, null::text[] as attfdwoptions
from pg_catalog._columns c join pg_catalog._types t on t.oid = type_oid

-- pg_catalog.pg_type
select oid, name as typname, 11 as typnamespace, 10 as typowner, length as typlen, length > 0 as typbyval, 'b' as typtype,
  category as typcategory, false as typispreferred, true as typisdefined, ',' as typdelim, 0 as typrelid, item as typelem,
  list as typarray, case when item > 0 then 'array_in' else name || 'in' end as typinput,
  case when item > 0 then 'array_recv' else name || 'recv' end as typreceive, false as typnotnull, 0 as typbasetype, -1 as typtypmod,
  0 as typndims, 0 as typcollation, null::text as typdefault, null::text[] as typacl
from pg_catalog._types

-- pg_catalog.pg_description
select oid as objoid, 1259 as classoid, 0 as objsubid, description from pg_catalog._tables where description is not null

-- pg_catalog.pg_database
select 1 as oid, database as datname, 10 as datdba, 6 as encoding, 'c' as datlocprovider, false as datistemplate, true as datallowconn,
  -1 as datconnlimit, 1663 as dattablespace, 'C' as datcollate, 'C' as datctype, null::text as daticulocale, null::text[] as datacl
from pg_catalog._client

-- pg_catalog.pg_roles
select 10 as oid, name as rolname, false as rolsuper, true as rolinherit, false as rolcreaterole, false as rolcreatedb, true as rolcanlogin,
  false as rolreplication, -1 as rolconnlimit, null::timestamptz as rolvaliduntil, false as rolbypassrls
from pg_catalog._client

-- pg_catalog.pg_user
select name as usename, 10 as usesysid, false as usecreatedb, false as usesuper from pg_catalog._client

-- pg_catalog.pg_settings
select name, setting, null::text as unit, 'string' as vartype from pg_catalog._settings

-- pg_catalog.pg_am
select 2 as oid, 'heap' as amname, 't' as amtype

-- pg_catalog.pg_tablespace
select 1663 as oid, 'pg_default' as spcname, 10 as spcowner

-- pg_catalog.pg_tables
select schema as schemaname, t.name as tablename, c.name as tableowner, null::text as tablespace, false as hasindexes, false as hasrules,
  false as hastriggers, false as rowsecurity
from pg_catalog._tables t, pg_catalog._client c

-- pg_catalog.pg_stat_user_tables
select oid as relid, schema as schemaname, name as relname, rows as n_live_tup from pg_catalog._tables

-- information_schema.schemata
select database as catalog_name, nspname as schema_name from pg_catalog.pg_namespace, pg_catalog._client
where nspname in (select schema from pg_catalog._tables) order by nspname

-- information_schema.tables
select database as table_catalog, schema as table_schema, t.name as table_name, 'BASE TABLE' as table_type
from pg_catalog._tables t, pg_catalog._client order by schema, t.name

-- information_schema.columns
select database as table_catalog, schema as table_schema, t.name as table_name, c.name as column_name, place as ordinal_position,
  y.spelling as data_type, case when nullable then 'YES' else 'NO' end as is_nullable, null::text as column_default,
  null::int as character_maximum_length, case when modifier >= 0 then (modifier - 4) / 65536 end as numeric_precision,
  case when modifier >= 0 then (modifier - 4) % 65536 end as numeric_scale, case when category = 'D' then 6 end as datetime_precision,
  'pg_catalog' as udt_schema, y.name as udt_name, 'NO' as is_identity, 'NEVER' as is_generated, 'NO' as is_updatable
from pg_catalog._tables t join pg_catalog._columns c using (oid) join pg_catalog._types y on y.oid = type_oid, pg_catalog._client
order by schema, t.name, place
