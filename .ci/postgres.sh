# Sourced: installs PostgreSQL if need be, starts a private server, and sets SENTINEL_POSTGRES.
if ! ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1; then
    apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq -y postgresql >/dev/null
fi
pg_bin=$(dirname "$(ls /usr/lib/postgresql/*/bin/initdb | tail -1)")
pg_dir=$(mktemp -d)
as_owner() { if [ "$(id -u)" = 0 ]; then (cd / && runuser -u postgres -- "$@"); else "$@"; fi; }
[ "$(id -u)" != 0 ] || chown postgres "$pg_dir"
as_owner "$pg_bin/initdb" -D "$pg_dir/data" -U sentinel -A trust -E UTF8 --no-sync >/dev/null
as_owner "$pg_bin/pg_ctl" -D "$pg_dir/data" -l "$pg_dir/log" -w start \
    -o "-c listen_addresses='' -k $pg_dir" >/dev/null
chmod a+rx "$pg_dir"
stop_postgres() { as_owner "$pg_bin/pg_ctl" -D "$pg_dir/data" -m immediate stop >/dev/null; rm -rf "$pg_dir"; }
export SENTINEL_POSTGRES="postgresql://sentinel@/postgres?host=$pg_dir"
