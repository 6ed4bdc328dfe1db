"""Builds the C++ kernels; everything else is in pyproject.toml."""

import os
from glob import glob

from pybind11.setup_helpers import ParallelCompile, Pybind11Extension
from setuptools import find_packages, setup

# One compiler runs on each core, unless the variable gives their number.
ParallelCompile("FLEETFEED_BUILD_JOBS").install()

# A source archive lacks the links from src/fleetfeed to these folders.
linked = find_packages(include=["client*", "dataset*", "proto", "server*"])

setup(
    packages=sorted({*find_packages("src"), *(f"fleetfeed.{name}" for name in linked)}),
    ext_modules=[
        Pybind11Extension(
            "fleetfeed._native",
            sorted(glob("native/**/*.cpp", recursive=True)),
            depends=sorted(glob("native/**/*.h", recursive=True)),
            include_dirs=["native"],
            cxx_std=17,
            extra_compile_args=[
                f"-O{os.environ.get('FLEETFEED_OPTIMISATION', 3)}",
                # Arm would fuse a multiplication with an addition, and round unlike x86-64.
                "-ffp-contract=off",
                "-Wall",
                "-Wextra",
            ],
        )
    ],
)
