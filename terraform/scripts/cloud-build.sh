# Runs a build. A script sources this, puts the build's sources in "$work/sources.tgz", and calls run_build.
: "${PROJECT:?}" "${BUILD_ACCOUNT:?}" "${BUCKET:?}"

# A new grant usually works within two minutes, but may take seven.
ATTEMPTS=15
RETRY_SECONDS=30
POLL_SECONDS=10

export CLOUDSDK_CORE_DISABLE_PROMPTS=1

# A build runs in its private pool's region. Otherwise it is global, as new projects lack build quota in many regions.
region=global
if [ -n "${BUILD_POOL:-}" ]; then
  region=${BUILD_POOL#*/locations/}
  region=${region%%/*}
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() {
  printf '%s\n' "$*" >&2
  exit 1
}

# Sets `build` to the new build's id.
submit() {
  build=$(gcloud builds submit "$work/sources.tgz" --async --format='value(id)' \
    --project="$PROJECT" --region="$region" ${BUILD_POOL:+"--worker-pool=$BUILD_POOL"} --config="$1" \
    --service-account="projects/$PROJECT/serviceAccounts/$BUILD_ACCOUNT" \
    --gcs-source-staging-dir="gs://$BUCKET/sources" \
    --substitutions="$2" 2>"$work/said") && submitted=0 || submitted=1
  cat "$work/said" >&2
  return "$submitted"
}

# Sets `outcome` to the finished build's status and, if it failed, the kind of failure and its detail.
await_build() {
  misses=0
  while :; do
    if outcome=$(gcloud builds describe "$build" --project="$PROJECT" --region="$region" \
      --format='value(status,failureInfo.type,failureInfo.detail)'); then
      misses=0
      case $outcome in
        PENDING* | QUEUED* | WORKING*) ;;
        *) return ;;
      esac
    else
      misses=$((misses + 1))
      [ "$misses" -lt "$ATTEMPTS" ] || fail "Cannot read the status of build $build. Apply again once it has ended."
    fi
    sleep "$POLL_SECONDS"
  done
}

# run_build BUILD_FILE SUBSTITUTIONS MESSAGE returns once the build has succeeded, or exits with a message.
run_build() {
  message=$3
  attempt=1
  while :; do
    if submit "$1" "$2"; then
      await_build
      case $outcome in
        SUCCESS*) return ;;
        *USER_BUILD_STEP*) retry=false ;;
        INTERNAL_ERROR* | *FETCH_SOURCE_FAILED* | *LOGGING_FAILURE* | *PUSH_NOT_AUTHORIZED* | *PUSH_FAILED*) retry=true ;;
        *) retry=false ;;
      esac
      echo "Build $build ended with $outcome" >&2
      "$retry" || fail "$message Read why with: gcloud beta builds log $build --project=$PROJECT --region=$region"
    elif ! grep -Eq 'PERMISSION_DENIED|NOT_FOUND|SERVICE_DISABLED|UNAVAILABLE|[Ff]orbidden|(Error|HTTPError) 403' "$work/said"; then
      fail 'gcloud could not submit the build. Fix what it reports above, then apply again.'
    fi

    [ "$attempt" -lt "$ATTEMPTS" ] ||
      fail "Gave up after $ATTEMPTS attempts. Check that gcloud's account may submit builds in $PROJECT, write to gs://$BUCKET and act as $BUILD_ACCOUNT, then apply again."
    attempt=$((attempt + 1))
    echo "New grants may still be propagating. Attempt $attempt of $ATTEMPTS starts in $RETRY_SECONDS seconds."
    sleep "$RETRY_SECONDS"
  done
}
