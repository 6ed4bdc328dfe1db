"""Builds the C++ kernels; everything else is in pyproject.toml."""

import os
from glob import glob

from pybind11.setup_helpers import Pybind11Extension
from setuptools import setup

setup(
    ext_modules=[
        Pybind11Extension(
            "fleetfeed.dataset._native",
            ["dataset/native/module.cpp"],
            depends=sorted(glob("dataset/native/*.h")),
            cxx_std=17,
            extra_compile_args=[
                f"-O{os.environ.get('FLEETFEED_OPTIMISATION', 3)}",
                "-Wall",
                "-Wextra",
            ],
        )
    ]
)
