#!/bin/sh
# leave-behind.sh DELETION_POLICY ID lists a resource that Terraform lets go of and does not delete. See left-behind.tf.
set -eu
[ "$1" = ABANDON ] || exit 0
list=millrace.left-behind.txt

# An editor may have left the last line open. One write, since Terraform runs several of these at once.
if [ -s "$list" ] && [ -n "$(tail -c 1 "$list")" ]; then
  printf '\n%s\n' "$2" >>"$list"
else
  printf '%s\n' "$2" >>"$list"
fi
