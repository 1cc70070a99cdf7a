# Finds the programs that the tests need, and installs those that are missing. Other scripts source it.

tools="${XDG_CACHE_HOME:-$HOME/.cache}/puppi"

has() { command -v "$1" >/dev/null; }

from_debian() {
  local sudo=()
  has apt-get || return 1
  [ "$(id -u)" = 0 ] || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq && "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@" >/dev/null
}

from_conda_forge() {
  local manager
  for manager in micromamba mamba conda; do
    if has "$manager"; then
      "$manager" create -y -q -p "$tools/$1" -c conda-forge --override-channels "$1"
      return
    fi
  done
  return 1
}

cannot_install() {
  echo "the tests need $1, and it could not be installed: $2" >&2
  exit 1
}

need_postgres() {
  find_postgres() {
    local folder
    for folder in /usr/lib/postgresql/*/bin "$tools/postgresql/bin"; do
      [ ! -x "$folder/initdb" ] || PATH="$folder:$PATH"
    done
    has initdb
  }
  has initdb || find_postgres || { { from_debian postgresql || from_conda_forge postgresql; } && find_postgres; } ||
    cannot_install PostgreSQL "put its initdb on the path"
}

need_seaweedfs() {
  PATH="$PATH:$tools/seaweedfs/bin"
  has weed || { from_conda_forge seaweedfs && has weed; } ||
    cannot_install SeaweedFS "put its weed on the path, or install micromamba"
}

need_pgbouncer() {
  PATH="$PATH:/usr/sbin:$tools/pgbouncer/bin"
  has pgbouncer || { { from_debian pgbouncer || from_conda_forge pgbouncer; } && has pgbouncer; } ||
    cannot_install PgBouncer "put it on the path"
}

need_mariadb() {
  PATH="$PATH:/usr/sbin"
  has mariadbd || from_debian --no-install-recommends mariadb-server-core || cannot_install MariaDB "put its mariadbd on the path"
}

# PostgreSQL's driver, and a Java that runs a source file.
need_jdbc() {
  export PUPPI_TEST_JDBC="${PUPPI_TEST_JDBC:-/usr/share/java/postgresql.jar}"
  { has javac && [ -f "$PUPPI_TEST_JDBC" ]; } || from_debian --no-install-recommends default-jdk-headless libpostgresql-jdbc-java ||
    cannot_install "a JDK and PostgreSQL's JDBC driver" "put java on the path, and set PUPPI_TEST_JDBC to the driver's jar"
}

need_strace() {
  has strace || from_debian strace || cannot_install strace "put it on the path"
}

need_chromium() {
  find_chromium() {
    CHROMIUM=${CHROMIUM:-$(command -v chromium || command -v google-chrome || command -v chromium-browser || true)}
    [ -n "$CHROMIUM" ]
  }
  find_chromium || { from_debian chromium && find_chromium; } || cannot_install Chromium "set CHROMIUM to its path"
  export CHROMIUM
}

# Makes a Python environment with exactly these packages, unless it is there.
python_with() {
  local folder="$tools/$1" pins="$2"
  [ ! -x "$folder/bin/python" ] || [ "$(cat "$folder/pins" 2>/dev/null)" != "$pins" ] || return 0
  make_environment() { python3 -m venv --clear "$folder" >/dev/null 2>&1; }
  { make_environment || { from_debian python3-venv && make_environment; }; } &&
    "$folder/bin/python" -m pip install --quiet --disable-pip-version-check $pins ||
    cannot_install "$pins" "put a python3 that has venv on the path"
  echo "$pins" >"$folder/pins"
}

# For the tests of Python assets, those that use other tools as readers, writers or judges, and for Ruff and mypy.
need_python() {
  python_with python "deltalake==1.7.0 dlt==1.31.0 duckdb==2.0.1 jsonschema==4.26.0 mypy==2.5.0 open-data-contract-standard==3.2.0 pandas==3.1.2 polars==2.2.0 prometheus-client==0.27.0 psycopg[binary]==3.3.11 pyarrow==27.0.0 pydantic==2.14.4 pymysql==1.2.4 pytest==9.2.0 pytz==2026.6 pyyaml==6.0.5 ruff==0.17.8 sqlalchemy==2.1.10 xlsxwriter==3.3.7"
  export PUPPI_TEST_PYTHON="$tools/python/bin/python"
}

need_dbt() {
  python_with dbt "dbt-core==1.11.16 dbt-duckdb==1.11.1 duckdb==2.0.1"
  export PUPPI_TEST_DBT_PYTHON="$tools/dbt/bin/python"
}
