#!/bin/sh
# leave-behind.sh DELETION_POLICY applied|imported|protected ID lists a resource that Terraform lets go of and does not
# delete. It fails, and so keeps the resource, if that policy is only the default of an import. See left-behind.tf.
set -u
list=millrace.left-behind.txt

if [ "$1" != ABANDON ]; then
  [ "$2" = imported ] || exit 0
  printf '%s\n' "$3 was imported by an apply that did not finish, and would be deleted with its data. Apply with it in the config first, or leave it behind with terraform state rm." >&2
  exit 1
fi

# An editor may have left the last line open. One write, since Terraform runs several of these at once.
if [ -s "$list" ] && [ -n "$(tail -c 1 "$list")" ]; then
  printf '\n%s\n' "$3" >>"$list"
else
  printf '%s\n' "$3" >>"$list"
fi

# A folder that cannot be written to must not stop a destroy.
exit 0
