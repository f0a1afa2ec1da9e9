"""Which releases a test is run for, and what it does where git cannot give it one."""

import os

import pytest

from benchmarks.harness.releases import RELEASES, ROOT, NoHistory, unpack

latest_only = pytest.mark.parametrize("release", RELEASES[-1:], indirect=True)
"""For a slow test that the latest release passed against the earlier ones, so that it speaks for them."""


def since(commit):
    """For a test of something that the releases before `commit` did not have."""
    return pytest.mark.parametrize("release", RELEASES[RELEASES.index(commit) :], indirect=True)


def unpack_or_skip(release, folder, repository=ROOT):
    """In CI it fails instead, since a skip there would switch these tests off unnoticed."""
    try:
        return unpack(release, folder, repository)
    except NoHistory as error:
        reason = str(error)
    if "CI" in os.environ:
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)
