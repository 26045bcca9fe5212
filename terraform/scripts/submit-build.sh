#!/bin/sh
# Builds a release with Cloud Build, unless it is built already. Terraform runs this from the folder above the module.
set -eu
: "${IMAGE:?}" "${RELEASE:?}" "${SOURCE_FOLDER:?}"
. "${0%/*}/cloud-build.sh"

is_built() {
  gcloud storage objects describe "gs://$BUCKET/bundles/$RELEASE.zip" --project="$PROJECT" >/dev/null 2>&1 &&
    gcloud artifacts docker tags list "$IMAGE" --project="$PROJECT" --format='value(tag.basename())' 2>/dev/null |
    grep -Fqx -e "$RELEASE"
}

command -v gcloud >/dev/null ||
  fail 'Building a release needs gcloud, which is not on PATH. Install the Google Cloud CLI and run "gcloud auth login", or set the variable "release" to one that is already built.'

if is_built; then
  echo "Release $RELEASE is already built."
  exit 0
fi

cd "./$SOURCE_FOLDER" 2>/dev/null ||
  fail 'This copy of Millrace has no sources to build. Install a package that "npm pack" made, or use a whole checkout.'

# Exactly the files that the id was computed from. The variable stops macOS adding files of its own.
printf '%s\n' "${SOURCE_FILES:?}" | COPYFILE_DISABLE=1 tar -czf "$work/sources.tgz" -T -

run_build cloudbuild.yaml "_IMAGE=$IMAGE,_BUCKET=$BUCKET,_RELEASE=$RELEASE" "Release $RELEASE was not built."
echo "Built release $RELEASE."
