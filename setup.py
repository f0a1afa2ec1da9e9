"""Installs the root as the package `edgewit`, with each of its packages and all below them."""

from setuptools import find_packages, setup

PACKAGES = find_packages(exclude=["tests", "tests.*", "benchmarks", "benchmarks.*"])

setup(
    packages=["edgewit", *(f"edgewit.{name}" for name in PACKAGES)],
    package_dir={"edgewit": ".", **{f"edgewit.{name}": name for name in PACKAGES if "." not in name}},
)
