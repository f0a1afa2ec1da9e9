"""What the tests do where git cannot give them a release."""

import os

import pytest

from benchmarks.harness.releases import ROOT, NoHistory, unpack


def unpack_or_skip(release, folder, repository=ROOT):
    """In CI it fails instead, since a skip there would switch these tests off unnoticed."""
    try:
        return unpack(release, folder, repository)
    except NoHistory as error:
        reason = str(error)
    if "CI" in os.environ:
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)
