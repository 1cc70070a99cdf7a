create index rolled_back_of_asset on materializations (asset, id) where standing like '%"rolled_back":true%';

-- Each process that has set out to write data files, whose names start with its own.
create table writers (
  name text primary key,
  -- 1 if it wrote for a catalog that this one has replaced, so that no file of its own is debris.
  adopted bigint not null
);

-- Format 1 recorded no writers. Each of its runs that died or failed may have left files of one.
insert into settings (name, value)
select 'unrecorded_writers', cast(count(*) as text) from runs
where owner is not null or record like '%"status":"interrupted"%' or record like '%"status":"cancelled"%'
  or id in (select run from attempts where record like '%"status":"failed"%');

-- What each file or table last got from a destination.
create table places (
  name text not null,
  server text not null,
  record text not null,
  primary key (name, server)
);

-- Format 1 stored `false` for a destination that did not set `escapeFormulas`.
update deployments set manifest = replace(manifest, '"escape_formulas":false', '"escape_formulas":true')
where manifest like '%"escape_formulas":false%' and not exists (
  select 1 from code where bundle like '%escapeFormulas%' and deployments.manifest like '%' || digest || '%'
);
