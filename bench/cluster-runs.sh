#!/usr/bin/env bash
# Times one run on one card three ways: in one process, through NATS with one worker, and with two.
set -euo pipefail

if (($# < 3)); then
    cat >&2 <<USAGE
usage: $0 OUT_DIR app|stark PROGRAM [ARGUMENT...]
  OUT_DIR   gets each run's JSON, the logs of server and workers, and table.md
  ARGUMENT  for vortica prove, such as --input
  RUNS      timed runs of each kind, after an untimed one (default: 3)
  DEVICE    default: cuda
  SHARE     the card's memory for each of two workers (default: 36GiB)
These must be on PATH: vortica; nats-server.
USAGE
    exit 2
fi
out=$1 runs=${RUNS:-3} device=${DEVICE:-cuda}
shift
prove=(vortica prove "$@" --json --proof "$out/run.proof")
mkdir -p "$out"
store=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null || true; wait; rm -rf "$store"' EXIT

# Starts the command after $1 and $2 with its log in $1, and waits until that holds $2.
start() {
    local log=$out/$1.log ready=$2
    shift 2
    : >"$log"
    "$@" 2>>"$log" &
    until grep -q "$ready" "$log"; do
        kill -0 $! 2>/dev/null || { cat "$log" >&2 && exit 1; }
        sleep 0.1
    done
}

measure() {
    local kind=$1 run
    shift
    for ((run = 0; run <= runs; run++)); do
        "${prove[@]}" "$@" >"$out/$kind.$run.json"
    done
}

measure alone --device "$device"

start server "Server is ready" nats-server -js -a 127.0.0.1 -p -1 -sd "$store"
url=$(sed -n 's/.*client connections on //p' "$out/server.log")
worker=(vortica worker --nats "$url" --device "$device")
start one "is ready on" "${worker[@]}"
measure one --nats "$url"
kill $!
wait $! || true

for name in first second; do
    start $name "is ready on" "${worker[@]}" --max-device-memory "${SHARE:-36GiB}"
done
measure two --nats "$url"

# The median of field $2 over the timed runs of kind $1.
median() {
    for ((run = 1; run <= runs; run++)); do
        sed -n "s/^  \"$2\": \(.*\),/\1/p" "$out/$1.$run.json"
    done | sort -g | sed -n "$((runs / 2 + 1))p"
}

{
    printf '| Proved by | Segments | Seconds |\n|---|--:|--:|\n'
    for row in "alone:One process" "one:One worker" "two:Two workers"; do
        kind=${row%:*}
        printf '| %s | %d | %.3f |\n' "${row#*:}" "$(median "$kind" segments)" "$(median "$kind" run_seconds)"
    done
} | tee "$out/table.md"
