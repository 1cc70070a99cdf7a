-- Columns named `record`, and the others that say so, hold JSON in the shape of a puppi-core type.

create table code (
  digest text primary key,
  bundle text not null
);

create table deployments (
  id bigint primary key,
  created_at text not null,
  created_by text not null,
  assets bigint not null,
  manifest text not null -- JSON
);

-- The newest row names the active deployment.
create table activations (
  id bigint primary key,
  deployment bigint not null references deployments,
  activated_at text not null,
  activated_by text not null
);

create table runs (
  id bigint primary key,
  -- The process that is running it; null once it has ended.
  owner text,
  -- 1 once someone has asked its owner to stop.
  cancelled bigint not null default 0,
  record text not null
);
create index unfinished_runs on runs (owner) where owner is not null;

create table attempts (
  run bigint not null references runs,
  -- The asset's place in the run's dependency order.
  place bigint not null,
  number bigint not null,
  record text not null,
  primary key (run, place, number)
);

create table logs (
  id bigint primary key,
  run bigint not null references runs,
  lines text not null -- JSON
);
create index logs_of_run on logs (run, id);

create table materializations (
  id bigint primary key,
  asset text not null,
  standing text not null, -- JSON
  written text not null, -- JSON
  contents text not null -- JSON
);
create index materializations_of_asset on materializations (asset, id);

create table assets (
  asset text primary key,
  latest bigint references materializations,
  held bigint references materializations
);

create table events (
  id bigint primary key,
  asset text not null,
  happened_at text not null,
  caused_by text not null,
  record text not null
);
create index events_of_asset on events (asset, id);

-- Each schedule's last tick.
create table ticks (
  asset text primary key,
  record text not null
);

-- Alerts that have yet to be posted.
create table outbox (
  id bigint primary key,
  created_at text not null,
  -- A process is posting it, and has until then.
  claimed_until text not null,
  message text not null -- JSON
);

-- Facts about this catalog, such as which storage its files are in.
create table settings (
  name text primary key,
  value text not null
);

-- The rest is used on PostgreSQL only. On one machine, file locks do its work.

create table leases (
  owner text primary key,
  -- Milliseconds since 1970, by the database's clock.
  expires bigint not null
);

-- What each process is reading.
create table pins (
  owner text not null references leases on delete cascade,
  materialization bigint not null,
  primary key (owner, materialization)
);

-- Who has an attempt at each asset.
create table turns (
  asset text primary key,
  owner text not null references leases on delete cascade
);
