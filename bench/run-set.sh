#!/usr/bin/env bash
# Runs vortica-bench on OpenVM's benchmark guests, and prints one table for all.
set -euo pipefail

bench=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=bench/guests.sh
source "$bench/guests.sh"

if (($# < 2)); then
    cat >&2 <<USAGE
usage: $0 GUESTS_DIR OUT_DIR [NAME...]
  GUESTS_DIR  the folder benchmarks/guest of OpenVM's repository
  OUT_DIR     gets NAME.json for each guest, and table.md
  NAME        default: ${BENCHMARK_SET[*]}
              also: ${HELD_OUT[*]} synthetic
  BENCH_ARGS  further arguments for vortica-bench; {name} in one becomes the guest's name
  BENCH_BIN   the folder of the two commands (default: bench/target/release)
USAGE
    exit 2
fi
guests=$1 out=$2
shift 2
(($#)) || set -- "${BENCHMARK_SET[@]}"
read -ra extra <<<"${BENCH_ARGS:-}"

bin=${BENCH_BIN:-$bench/target/release}
if [[ ! -x $bin/vortica-bench ]]; then
    echo "error: $bin/vortica-bench is missing; run scripts/cuda-cargo bench build --release" >&2
    exit 1
fi
libraries=$(dirname "$bench")/.tools/cuda/targets/x86_64-linux/lib
if [[ -d $libraries ]]; then
    export LD_LIBRARY_PATH=$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    export VORTICA_NVRTC=${VORTICA_NVRTC:-$libraries}
fi
# The command's own defaults. Given here, they save it from starting CUDA twice.
export VPMM_PAGE_SIZE=${VPMM_PAGE_SIZE:-4194304} VPMM_PAGES=${VPMM_PAGES:-10240}

mkdir -p "$out"
status=0 reports=()
for name; do
    echo "== $name" >&2
    if [[ $name == synthetic ]]; then
        GUEST_ARGUMENTS=(--synthetic)
    elif ! guest_arguments "$guests" "$name" "$out"; then
        status=1
        continue
    fi
    "$bin/vortica-bench" "${GUEST_ARGUMENTS[@]}" --name "$name" --json \
        "${extra[@]//'{name}'/"$name"}" >"$out/$name.json" || status=1
    if [[ -s $out/$name.json ]]; then
        reports+=("$out/$name.json")
    else
        rm "$out/$name.json"
        echo "error: $name gave no result, and is not in the table" >&2
    fi
done
if ((${#reports[@]})); then
    "$bin/vortica-bench-report" "${reports[@]}" | tee "$out/table.md"
fi
exit $status
