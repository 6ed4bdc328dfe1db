#!/usr/bin/env bash
# Runs four trainers in containers, and fails if any of them does.
#
#   deploy/compose.sh                        the demo
#   deploy/compose.sh python train.py data   a command, with this folder mounted as /work
set -euo pipefail

if [[ -n ${COMPOSE:-} ]]; then
  compose=("$COMPOSE")
elif docker compose version >/dev/null 2>&1; then
  compose=(docker compose)
else
  compose=(docker-compose)
fi
compose+=(--file "$(dirname "$0")/docker-compose.yml" --project-name "${PROJECT:-fleetfeed-$$}")

export FLEETFEED_TOKEN=${FLEETFEED_TOKEN:-$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')}
WORK=$(cd "${WORK:-.}" && pwd)
export WORK COMMAND=
# Compose splits the command as a shell would, so each word is quoted.
for word in "$@"; do
  COMMAND+="'${word//\'/\'\\\'\'}' "
done

[[ -n ${IMAGE:-} ]] || "${compose[@]}" build
trap '"${compose[@]}" down --timeout 5 >/dev/null 2>&1' EXIT
"${compose[@]}" up --no-build

failed=0
containers=$("${compose[@]}" ps --all --quiet)
[[ -n $containers ]]
for container in $containers; do
  read -r name status < <(docker inspect --format '{{.Name}} {{.State.ExitCode}}' "$container")
  if [[ $status != 0 ]]; then
    echo "${name#/} exited with status $status" >&2
    failed=1
  fi
done
exit "$failed"
