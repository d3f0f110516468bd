#!/usr/bin/env bash
# Runs cargo in bench/, with what OpenVM's GPU crates need in order to compile.
#
#   bench/cargo.sh build --release
#
# Needs no GPU. CUDA_ARCH names the card to compile for (default 90, an H100).
set -euo pipefail

bench=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
toolkit=$(dirname "$bench")/.tools/cuda
cd "$bench"

if ! command -v nvcc >/dev/null; then
    # The marker is written last, so an interrupted installation is made again.
    if [[ ! -e $toolkit/installed ]]; then
        if ! command -v micromamba >/dev/null; then
            echo "error: the benchmark needs nvcc. Put the CUDA toolkit's bin folder on PATH," \
                "or install micromamba, with which this script fetches a compiler." >&2
            exit 1
        fi
        rm -rf "$toolkit"
        micromamba create --yes --quiet --prefix "$toolkit" \
            --override-channels --channel conda-forge \
            cuda-{nvcc-tools,nvcc-impl,cudart-dev,cudart-static,nvrtc-dev,driver-dev}=13.0 >&2
        touch "$toolkit/installed"
    fi
    target=$toolkit/targets/x86_64-linux
    export PATH=$toolkit/bin:$toolkit/nvvm/bin:$PATH
    export CUDA_PATH=$target CUDA_LIB_DIR=$target/lib
    export LIBRARY_PATH=$target/lib:$target/lib/stubs${LIBRARY_PATH:+:$LIBRARY_PATH}
    # For `run`: the incumbent links libcudart, and Vortica loads NVRTC.
    export LD_LIBRARY_PATH=$target/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    export VORTICA_NVRTC=${VORTICA_NVRTC:-$target/lib}
fi
export CUDA_ARCH=${CUDA_ARCH:-90}

# The published chips look for each other's headers where they lie in OpenVM's repository.
headers=$(cargo metadata --format-version 1 | python3 -c '
import json, os, sys
folders = {p["name"]: os.path.dirname(p["manifest_path"]) for p in json.load(sys.stdin)["packages"]}
print(":".join(os.path.join(folders["openvm-" + name], "cuda", "include") for name in sys.argv[1:]))
' circuit-primitives poseidon2-air circuit rv32im-circuit rv32-adapters)
export CPATH=$headers${CPATH:+:$CPATH}

exec cargo "$@"
