"""Installs each of the root's packages, and all below them, under `edgewit.`."""

from setuptools import find_packages, setup

PACKAGES = find_packages(exclude=["tests", "tests.*", "benchmarks", "benchmarks.*"])

setup(
    packages=[f"edgewit.{name}" for name in PACKAGES],
    package_dir={f"edgewit.{name}": name for name in PACKAGES if "." not in name},
)
