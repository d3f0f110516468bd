#!/usr/bin/env bash
# Times whole runs of OpenVM's benchmark guests three ways: stock, under the patch, and by `vortica`.
set -euo pipefail

bench=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=bench/guests.sh
source "$bench/guests.sh"
WHOLE_SET=(revm_transfer fibonacci keccak256_iter)
# The u64 42,000,000: ten times the segments of the usual run of fibonacci.
LONG_INPUT=0x0180de800200000000

if (($# < 2)); then
    cat >&2 <<USAGE
usage: $0 GUESTS_DIR OUT_DIR [NAME...]
  GUESTS_DIR  the folder benchmarks/guest of OpenVM's repository
  OUT_DIR     gets a folder of proofs and results for each guest, and table.md
  NAME        default: ${WHOLE_SET[*]}
  RUNS        timed runs of each kind, after an untimed one (default: 3)
These must be on PATH: vortica; openvm-runs-stock; openvm-runs-patched;
vortica-bench-runs.
USAGE
    exit 2
fi
guests=$1 out=$2 runs=${RUNS:-3}
shift 2
(($#)) || set -- "${WHOLE_SET[@]}"

root=$(dirname "$bench")
export PATH=$PATH:$root/bench/target/release:$root/compat/target/release
libraries=$root/.tools/cuda/targets/x86_64-linux/lib
if [[ -d $libraries ]]; then
    export LD_LIBRARY_PATH=$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
fi

# Runs one of the two programs that use openvm-sdk, with the pool that operators give it.
sdk_run() {
    local build=$1
    shift
    VPMM_PAGE_SIZE=${VPMM_PAGE_SIZE:-4194304} VPMM_PAGES=${VPMM_PAGES:-10240} \
        "openvm-runs-$build" "$folder"/*.vmexe --app-pk "$folder/app.pk" "${GUEST_INPUT[@]}" \
        --until root --runs "$runs" --proofs "$folder/$build" "$@" |
        tail -n 1 >"$folder/$build.json"
}

folders=()
for name; do
    echo "== $name" >&2
    folder=$out/$name
    folders+=("$folder")
    guest_arguments "$guests" "$name" "$out"
    vortica keygen "${GUEST_PROGRAM[@]}" --app-only --output-dir "$folder" >/dev/null
    vortica prepare "${GUEST_PROGRAM[@]}" --stark >/dev/null
    for kind in app stark; do
        for ((run = 0; run <= runs; run++)); do
            vortica prove $kind "${GUEST_ARGUMENTS[@]}" --device cuda --json \
                --proof "$folder/command/run.$kind.proof" >"$folder/$kind.$run.json"
        done
        # The table reads on until a number is missing, and an earlier call may have made more.
        rm -f "$folder/$kind.$run.json"
    done
    if [[ $name == fibonacci ]]; then
        vortica prove stark "${GUEST_PROGRAM[@]}" --input $LONG_INPUT --device cuda --json \
            --proof "$folder/long/run.stark.proof" >"$folder/long.json"
    fi
    sdk_run patched
    sdk_run stock --check "$folder/patched" --check "$folder/command"
done
vortica-bench-runs "${folders[@]}" | tee "$out/table.md"
