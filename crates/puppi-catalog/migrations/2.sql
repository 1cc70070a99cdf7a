-- Columns named `json`, and `status` and `contents`, hold the records of `src/records`.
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

create index rolled_back_of_asset on materializations (asset, id) where status like '%"rolled_back":true%';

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
