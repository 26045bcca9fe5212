#!/bin/sh
# Takes IDS, one on each line, off the list of what was left behind, and removes a list that is then empty.
set -eu
list=millrace.left-behind.txt
[ -f "$list" ] || exit 0

# Each line is trimmed as in left-behind.tf, also of a byte order mark.
rest=$(LC_ALL=C awk '
  BEGIN { count = split(ENVIRON["IDS"], ids, "\n"); while (count) taken[ids[count--]] }
  { sub(/^\357\273\277/, ""); gsub(/^[ \t]+|[ \t\r]+$/, "") }
  $0 != "" && !($0 in taken)
' "$list")

if [ -n "$rest" ]; then printf '%s\n' "$rest" >"$list"; else rm "$list"; fi
