-- Columns named `json`, `status`, `changes`, `listing` and `origins` hold the records of `src/records`.
-- A process of format 1 that is still running knows them by their old names, and so can no longer read or write them.
alter table deployments rename column manifest to json;
alter table runs rename column record to json;
alter table attempts rename column record to json;
alter table logs rename column lines to json;
alter table materializations rename column written to json;
alter table materializations rename column standing to status;
alter table events rename column record to json;
alter table ticks rename column record to json;
alter table outbox rename column message to json;
alter table turns rename to asset_locks;

-- Each transaction that changed an asset's state or the active deployment, in order. What format 1 stored has commit 0.
create table commits (
  id bigint primary key,
  environment text not null,
  committed_at text not null,
  committed_by text not null
);
alter table events add column environment text not null default 'prod';
alter table events add column commit_id bigint not null default 0;
alter table activations add column environment text not null default 'prod';
alter table activations add column commit_id bigint not null default 0;

-- Each environment's latest and held writes of each asset.
create table refs (
  environment text not null,
  asset text not null,
  -- 0 for latest. For a held write, its id.
  held bigint not null,
  materialization bigint not null references materializations,
  -- The commit that pointed it there.
  moved_in bigint not null,
  -- For a held write of a partition, its name.
  part text not null,
  primary key (environment, asset, held)
);
insert into refs select 'prod', asset, 0, latest, 0, '' from assets where latest is not null;
insert into refs select 'prod', asset, held, held, 0, '' from assets where held is not null;
drop table assets;

-- The latest of each partition. These count only while the asset's own latest is a table of them.
create table partitions (
  environment text not null,
  asset text not null,
  -- In seconds since 1970.
  starts bigint not null,
  ends bigint not null,
  materialization bigint not null references materializations,
  moved_in bigint not null,
  primary key (environment, asset, ends)
);

-- A write keeps the status that it was stored with. What an environment has decided about it since is here.
create table statuses (
  environment text not null,
  materialization bigint not null references materializations,
  asset text not null,
  json text not null,
  primary key (environment, materialization)
);
create index rolled_back_of_asset on statuses (environment, asset) where json like '%"rolled_back":true%';
insert into statuses select 'prod', id, asset, status from materializations where status like '%"rolled_back":true%';

-- The files of an incremental file source that wait or were refused.
create table inboxes (
  environment text not null,
  asset text not null,
  json text not null,
  primary key (environment, asset)
);

-- The assets whose last attempt failed.
create table failures (
  environment text not null,
  asset text not null,
  json text not null,
  primary key (environment, asset)
);

-- What `drift` has seen of each write: a profile of it, or one of each of its files. They outlast its data files.
create table profiles (
  materialization bigint primary key,
  asset text not null,
  json text not null
);
create index profiles_by_asset on profiles (asset, materialization);

-- Each data file, once, however many writes have it.
create table files (
  -- Fingerprints `json`.
  id text primary key,
  asset text not null,
  bytes_digest text not null,
  -- The newest write that added it.
  added_by bigint not null,
  json text not null
);
create index files_by_bytes on files (bytes_digest);

-- A write is its `changes` to its `parent`. Now and then one has a `listing` too, which has no need of the parent.
alter table materializations add column parent bigint;
alter table materializations add column changes text not null default '';
alter table materializations add column listing text;
alter table materializations rename column contents to origins;
-- 1 once `gc` has given up its files, in every environment.
alter table materializations add column removed bigint not null default 0;
update materializations set removed = 1 where status like '%"removed":true%';

-- Each process that has set out to write data files, whose names start with its own.
create table writers (
  name text primary key,
  -- 1 if it wrote for a catalog that this one has replaced, so that no file of its own is debris.
  adopted bigint not null
);

-- Format 1 recorded no writers. Each of its runs that died or failed may have left files of one.
insert into settings (name, value)
select 'unrecorded_writers', cast(count(*) as text) from runs
where owner is not null or json like '%"status":"interrupted"%' or json like '%"status":"cancelled"%'
  or id in (select run from attempts where json like '%"status":"failed"%');

-- What each file or table last got from a destination.
create table places (
  name text not null,
  server text not null,
  json text not null,
  primary key (name, server)
);

-- Format 1 stored `false` for a destination that did not set `escapeFormulas`.
update deployments set json = replace(json, '"escape_formulas":false', '"escape_formulas":true')
where json like '%"escape_formulas":false%' and not exists (
  select 1 from code where bundle like '%escapeFormulas%' and deployments.json like '%' || digest || '%'
);

-- Each environment but `prod`. One whose name starts with a colon lasts as long as the process that the rest names.
create table environments (
  name text primary key,
  parent text not null,
  created_at text not null,
  created_by text not null,
  -- When it last took its parent's writes: the newest commit, the newest write of `prod`, and the parent's deployment or 0.
  commit_id bigint not null,
  sees bigint not null,
  parent_deployment bigint not null,
  -- The deployment of `prod` that its changes were made to.
  prod_deployment bigint not null
);

-- The environment that each belongs to, or '' once that is deleted. Another one has a write if it has a status for it.
alter table materializations add column environment text not null default 'prod';
alter table deployments add column environment text not null default 'prod';
alter table runs add column environment text not null default 'prod';
alter table outbox add column environment text not null default 'prod';
create index writes_outside_prod on materializations (environment, asset) where environment <> 'prod';
create index statuses_of_write on statuses (materialization);
create index statuses_of_asset on statuses (environment, asset);
create index runs_of_environment on runs (environment, id);
create index events_of_commit on events (environment, commit_id);

-- Those that have not been undone.
create table promotions (
  commit_id bigint primary key,
  json text not null
);

-- Who may use the servers. It is no part of the history, so that a restore brings back no token that was revoked.
create table tokens (
  name text primary key,
  role text not null,
  digest text not null unique,
  created_at text not null,
  created_by text not null
);
