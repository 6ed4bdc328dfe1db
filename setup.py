"""Builds the C++ kernels; everything else is in pyproject.toml."""

import os
from glob import glob

from pybind11.setup_helpers import Pybind11Extension
from setuptools import find_packages, setup

setup(
    packages=find_packages("src"),
    ext_modules=[
        Pybind11Extension(
            "fleetfeed._native",
            ["native/bindings/module.cpp"],
            depends=sorted(glob("native/**/*.h", recursive=True)),
            include_dirs=["native"],
            cxx_std=17,
            extra_compile_args=[
                f"-O{os.environ.get('FLEETFEED_OPTIMISATION', 3)}",
                "-Wall",
                "-Wextra",
            ],
        )
    ],
)
