#!/usr/bin/env bash
# Makes an environment whose Python is built for another processor, and runs under qemu on the oldest
# glibc that the wheels support.
#
#   tests/support/emulated_venv.sh 3.14-aarch64 FOLDER REQUIREMENT
set -euo pipefail

version=${1%-*} arch=${1#*-} venv=$2
sysroot=$PWD/build/compilers/$arch/$arch-conda-linux-gnu/sysroot
python=$PWD/build/pythons/$1/bin/python

"qemu-$arch" -L "$sysroot" "$python" -m venv --clear --without-pip "$venv"

# With this as sys.executable, the trainers that a test starts are emulated too, and the kernel needs
# no binfmt_misc entry.
rm "$venv"/bin/python
cat >"$venv/bin/python" <<EOF
#!/bin/sh
exec qemu-$arch -L "$sysroot" -0 "\$0" "$python" "\$@"
EOF
chmod +x "$venv/bin/python"

# This machine's pip is many times as fast. It takes no platform but those it is given.
"build/pythons/$version-$(uname -m)/bin/python" -m pip install --quiet --only-binary :all: \
  --platform=manylinux{2014,_2_{17..28}}_"$arch" \
  --target "$venv/lib/python$version/site-packages" "$3"
