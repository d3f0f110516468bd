# shellcheck shell=bash
# Sourced by other scripts. Puts a CUDA compiler on PATH, fetching one into .tools/ if there is none,
# and sets what OpenVM's build scripts read. CUDA_ARCH lists the cards to compile for, as in 89,120.

if ! command -v nvcc >/dev/null; then
    toolkit=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)/.tools/cuda
    # The marker is written last, so an interrupted installation is made again.
    if [[ ! -e $toolkit/installed ]]; then
        if ! command -v micromamba >/dev/null; then
            echo "error: OpenVM's GPU chips need nvcc. Put the CUDA toolkit's bin folder on PATH," \
                "or install micromamba, with which this script fetches a compiler." >&2
            exit 1
        fi
        rm -rf "$toolkit"
        micromamba create --yes --quiet --prefix "$toolkit" \
            --override-channels --channel conda-forge \
            cuda-{nvcc-tools,nvcc-impl,cudart-dev,cudart-static,nvrtc-dev,driver-dev}=13.0 >&2
        touch "$toolkit/installed"
    fi
    export PATH=$toolkit/bin:$toolkit/nvvm/bin:$PATH
else
    toolkit=$(dirname "$(dirname "$(realpath "$(command -v nvcc)")")")
fi

export CUDA_PATH=${CUDA_PATH:-$toolkit/targets/x86_64-linux}
if [[ -z ${CUDA_LIB_DIR:-} ]]; then
    export CUDA_LIB_DIR=$CUDA_PATH/lib
    [[ -d $CUDA_LIB_DIR ]] || CUDA_LIB_DIR=$CUDA_PATH/lib64
fi
export LIBRARY_PATH=$CUDA_LIB_DIR:$CUDA_LIB_DIR/stubs${LIBRARY_PATH:+:$LIBRARY_PATH}

if [[ -z ${CUDA_ARCH:-} ]]; then
    cards=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null) || cards=9.0
    CUDA_ARCH=$(tr -d . <<<"$cards" | sort -u | paste -sd,)
fi
export CUDA_ARCH
