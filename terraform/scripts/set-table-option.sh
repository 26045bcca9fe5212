#!/bin/sh
# Sets a table's OPTION, partition_expiry or max_staleness, to WANTED seconds, or clears it for 0. LIVE is what it has.
set -eu
: "${PROJECT:?}" "${TABLE:?}" "${OPTION:?}" "${WANTED:?}" "${LIVE:?}"

[ "$WANTED" != "$LIVE" ] || exit 0

if ! command -v bq >/dev/null; then
  printf '%s\n' "Changing the $OPTION of $TABLE needs bq, which is not on PATH. Install the Google Cloud CLI and run \"gcloud auth login\"." >&2
  exit 1
fi

if [ "$OPTION" = partition_expiry ]; then
  exec bq --headless --project_id="$PROJECT" update --time_partitioning_expiration="$WANTED" "$PROJECT:$TABLE"
fi

# Only SQL sets this, since the API drops it: hashicorp/terraform-provider-google#21839. bq waits for the statement.
interval="INTERVAL $WANTED SECOND"
[ "$WANTED" != 0 ] || interval=NULL
exec bq --headless --project_id="${JOB_PROJECT:?}" query --use_legacy_sql=false \
  "ALTER TABLE \`$PROJECT.$TABLE\` SET OPTIONS (max_staleness = $interval)"
