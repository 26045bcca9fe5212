#!/bin/sh
# The trigger's step before the apply. It runs in the folder that holds the user's Terraform, and installs Millrace's
# package if the module comes from it.
set -eu

grep -rqs --include='*.tf' '^[^#]*node_modules/millrace/' . || exit 0

# In a workspace, the lock file is further up than the package.
until [ -f package-lock.json ] || [ -f pnpm-lock.yaml ]; do
  if [ -e .git ] || [ "$PWD" = / ]; then
    echo 'The module comes from node_modules, but the repository has no package-lock.json or pnpm-lock.yaml. Install Millrace with npm or pnpm, and commit that file.' >&2
    exit 1
  fi
  cd ..
done

# The build's account can change the whole project, so packages' scripts are skipped. Only a Millrace that comes from
# git needs them, since it is packed as it is installed.
if [ ! -f package-lock.json ]; then
  COREPACK_ENABLE_DOWNLOAD_PROMPT=0 corepack pnpm install --frozen-lockfile --ignore-scripts
elif grep -A3 'node_modules/millrace": {' package-lock.json | grep -q '"resolved": "git+'; then
  npm ci --no-audit --no-fund
else
  npm ci --no-audit --no-fund --ignore-scripts
fi
