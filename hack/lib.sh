# Shared by the scripts in hack/. Source it; do not run it.
# shellcheck shell=bash disable=SC2034 # the variables are for the scripts that source this
set -euo pipefail

REPO=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# Downloads are shared by every checkout of one user.
CACHE=${CORDWOOD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/cordwood}
export PATH=$REPO/bin/tools:$REPO/bin:$PATH:/usr/sbin:/sbin

say() { echo "${0##*/}: $*" >&2; }
die() { say "$@"; exit 1; }
have() { command -v "$1" >/dev/null; }

# usage prints the comment at the head of the script.
usage() {
  sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" >&2
  exit 2
}

# await SECONDS COMMAND... retries the command until it succeeds, and fails once the time is up.
await() {
  local deadline=$((SECONDS + $1))
  shift
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || return 1
    sleep 0.2
  done
}

# cached DIR COMMAND... runs the command to fill DIR, unless that has succeeded before.
# Concurrent callers take turns where the machine has flock.
cached() {
  local dir=$1
  shift
  [[ ! -e $dir/.complete ]] || return 0
  mkdir -p "${dir%/*}"
  (
    if have flock; then flock 8; fi
    [[ -e $dir/.complete ]] || { rm -rf "$dir" && "$@" 8>&- && touch "$dir/.complete"; }
  ) 8>"$dir.lock"
}
