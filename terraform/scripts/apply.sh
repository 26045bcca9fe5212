#!/bin/sh
# The trigger's step. It runs in the folder that holds the user's Terraform.
set -eu
export PATH="$PATH:/tools" TF_IN_AUTOMATION=1

terraform init -input=false -no-color || {
  echo 'If the module was not found: a build has only the repository. Commit the package and the lock file that "npm install ./millrace-*.tgz" writes, and use source = "./node_modules/millrace/terraform".' >&2
  exit 1
}

# init records the backend in this file. Local state would be lost with the build's machine.
if [ ! -f .terraform/terraform.tfstate ] || grep -q '"type": *"local"' .terraform/terraform.tfstate; then
  echo 'This folder keeps its state on local disk. Add a backend "gcs" block and run "terraform init -migrate-state".' >&2
  exit 1
fi

# An earlier push may still be applying.
terraform apply -input=false -no-color -auto-approve -lock-timeout=30m
