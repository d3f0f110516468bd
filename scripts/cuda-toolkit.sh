# shellcheck shell=bash
# Sourced by other scripts. Puts a CUDA compiler on PATH, fetching one into .tools/ if there is none that fits,
# and sets what OpenVM's build scripts read. CUDA_ARCH lists the cards to compile for, as in 89,120.
# VORTICA_CUDA is the release to compile with, as in 12.9. By default it is one that the driver can run.

# CUDA 13 needs driver 580.
driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null) || driver=
release=${VORTICA_CUDA:-}
if [[ -z $release && $driver =~ ^([0-9]+) ]] && ((BASH_REMATCH[1] < 580)); then
    release=12.9
fi
on_path=$(nvcc --version 2>/dev/null | sed -n 's/.*release \([0-9]*\)\..*/\1/p') || on_path=

if [[ -z $on_path || (-n $release && $on_path != "${release%%.*}") ]]; then
    toolkit=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)/.tools/cuda${release:+-$release}
    # The marker is written last, so an interrupted installation is made again.
    if [[ ! -e $toolkit/installed ]]; then
        if ! command -v micromamba >/dev/null; then
            echo "error: OpenVM's GPU chips need nvcc${release:+ of CUDA ${release%%.*}}${driver:+, for driver ${driver%%.*}}." \
                "Put that toolkit's bin folder on PATH, or install micromamba, with which this script fetches a compiler." >&2
            exit 1
        fi
        rm -rf "$toolkit"
        micromamba create --yes --quiet --prefix "$toolkit" \
            --override-channels --channel conda-forge \
            cuda-{nvcc-tools,nvcc-impl,cudart-dev,cudart-static,nvrtc-dev,driver-dev}="${release:-13.0}" >&2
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

# OpenVM's build scripts do not watch the toolkit, and would keep another release's kernels and link to its
# runtime. They do watch this variable, in which only 1 has a meaning.
[[ ${CUDA_DEBUG:-} == 1 ]] || export CUDA_DEBUG="0 with $toolkit"
