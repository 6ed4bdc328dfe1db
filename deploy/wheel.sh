#!/usr/bin/env bash
# Builds one manylinux wheel from the source archive, without a container. `make wheel` installs the
# compiler, the Pythons and auditwheel that it uses.
#
#   deploy/wheel.sh 3.12-aarch64 OPTIMISATION FOLDER
set -euo pipefail
cd "$(dirname "$0")/.."

version=${1%-*} arch=${1#*-} folder=$3
export FLEETFEED_OPTIMISATION=$2
export PATH=$PWD/.venv-wheel/bin:$PWD/build/compilers/$arch/bin:$PATH
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tar -xf build/sdist/*.tar.gz -C "$work" --strip-components=1

# This machine's Python of that version drives the build, with the target's headers and names.
export _PYTHON_HOST_PLATFORM=linux-$arch
export SETUPTOOLS_EXT_SUFFIX=.cpython-${version/./}-$arch-linux-gnu.so
export CC=$arch-conda-linux-gnu-gcc CXX=$arch-conda-linux-gnu-g++
export CXXFLAGS="-DNDEBUG -I$PWD/build/pythons/$1/include/python$version"

# The libstdc++ of an old Linux is too old for this compiler, so the module gets a copy of its own.
# Another library must not meet that copy. So nothing of it is exported, and the module shares
# none of pybind11's state, through which exceptions would pass, with torch's and Paddle's.
echo '{ global: PyInit_*; local: *; };' >"$work/exports"
CXXFLAGS+=" -DPYBIND11_STDLIB='\"_fleetfeed\"'"
link=(-shared -pthread -static-libstdc++ "-Wl,--version-script=$work/exports,--gc-sections,--strip-all")
# conda-forge's own specs would write this machine's paths into the module.
link+=(-specs=builtin.specs)
export LDSHARED="$CXX ${link[*]}" LDCXXSHARED="$CXX ${link[*]}"

"build/pythons/$version-$(uname -m)/bin/python" -m pip wheel --quiet --no-deps --wheel-dir "$work" "$work"
rm -rf "$folder"
# It names the oldest glibc that has every symbol used. The compiler's sysroot makes that 2.28 at most.
auditwheel repair --wheel-dir "$folder" "$work"/*.whl
