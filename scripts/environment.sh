# shellcheck shell=bash
# Sourced by the other scripts: goes to the repository's root, and finds what scripts/setup installed.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
PATH=$PWD/.cache/venv/bin:$PWD/.cache/cuda-tools/bin:$PWD/.cache/cuda/bin:$PATH
PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin
