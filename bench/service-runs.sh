#!/usr/bin/env bash
# Times `vortica serve` with curl: single requests from their submission to the fetched proof, and then a queue.
#
#   bench/service-runs.sh OUT_DIR PROGRAM CONFIG INPUT_FILE=PUBLIC_VALUES...
#
# The inputs take turns. Every proof is verified, and must reveal the given hex. RUNS is the length of the queue,
# KIND is app or stark, and SERVE_ARGS goes to the service. It needs vortica, curl and jq on PATH.
set -euo pipefail

if (($# < 4)); then
    echo "usage: $0 OUT_DIR PROGRAM CONFIG INPUT_FILE=PUBLIC_VALUES..." >&2
    exit 2
fi
out=$1 program=$2 config=$3 cases=("${@:4}") runs=${RUNS:-20} kind=${KIND:-stark}
read -ra extra <<<"${SERVE_ARGS:-}"
mkdir -p "$out"
data=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null || true; wait; rm -rf "$data"' EXIT

vortica serve --listen 0 --data-dir "$data" "${extra[@]}" 2>"$out/service.log" &
service=$!
# Repeats a command until it succeeds, unless the service ends.
await() {
    until "$@"; do
        kill -0 $service 2>/dev/null || { cat "$out/service.log" >&2 && exit 1; }
        sleep 0.2
    done
}
await grep -q 'listening on' "$out/service.log"
url=$(sed -n 's/.*listening on //p' "$out/service.log")
call() { curl -sS --fail-with-body "${@:2}" "$url$1"; }
id=$(call /v1/programs -F program=@- -F config=@/dev/fd/3 <"$program" 3<"$config" | jq -r .id)
is_ready() { call "/v1/programs/$id" | jq -e .ready >/dev/null; }
await is_ready

requests=()
submit() {
    local case=${cases[${#requests[@]} % ${#cases[@]}]}
    requests+=("$(call "/v1/programs/$id/proofs?kind=$kind" --data-binary @- <"${case%=*}" | jq -r .id)")
}
fetch() { call "/v1/proofs/${requests[$1]}/proof?wait=3600" -o "$data/$1.proof"; }
host_mib() { ps -o rss= "$1" $service | awk '{ sum += $1 } END { print int(sum / 1024) }'; }
card_mib() { nvidia-smi --query-gpu=memory.used --format=csv,noheader,nounits -i 0 2>/dev/null; }

echo "request, seconds to the fetched proof, run_seconds, difference"
singles=$((3 * ${#cases[@]}))
for ((number = 0; number < singles; number++)); do
    start=$EPOCHREALTIME
    submit
    fetch $number
    end=$EPOCHREALTIME
    call "/v1/proofs/${requests[number]}" |
        jq -r "[$number, $end - $start, .run_seconds, $end - $start - .run_seconds] | map(. * 1000 | round / 1000) | join(\", \")"
done

echo "request, MiB of the service, MiB of its children, MiB on the first card"
nvidia-smi --query-gpu=utilization.gpu --format=csv,noheader,nounits --loop-ms=100 >"$out/utilization" 2>/dev/null &
start=$EPOCHREALTIME
for ((number = 0; number < runs; number++)); do submit; done
for ((number = singles; number < singles + runs; number++)); do
    fetch $number
    echo "$number, $(host_mib -p), $(host_mib --ppid), $(card_mib)"
done
awk -v start="$start" -v end="$EPOCHREALTIME" -v runs="$runs" '{ sum += $1 } END {
    printf "a queue of %d: %.2f s each", runs, (end - start) / runs
    print NR ? sprintf(", with the card %.0f%% busy", sum / NR) : ""
}' "$out/utilization"

for number in "${!requests[@]}"; do
    expected=${cases[number % ${#cases[@]}]##*=}
    revealed=$(vortica verify "$kind" "$program" --config "$config" --proof "$data/$number.proof" --json | jq -r .public_values)
    if [[ $revealed != "0x${expected#0x}" ]]; then
        echo "error: proof $number reveals $revealed, not $expected" >&2
        exit 1
    fi
done
echo "all ${#requests[@]} proofs verify, with the right public values"
