#!/bin/sh
# Gives a table's partitions an expiry of WANTED seconds, or none for 0. LIVE is the one that they have.
set -eu
: "${PROJECT:?}" "${TABLE:?}" "${WANTED:?}" "${LIVE:?}"

[ "$WANTED" != "$LIVE" ] || exit 0

if ! command -v bq >/dev/null; then
  printf '%s\n' "Changing the partition expiry of $TABLE needs bq, which is not on PATH. Install the Google Cloud CLI and run \"gcloud auth login\"." >&2
  exit 1
fi

bq --headless --project_id="$PROJECT" update --time_partitioning_expiration="$WANTED" "$PROJECT:$TABLE"
