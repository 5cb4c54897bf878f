"""The end-to-end fixtures, and where the real servers are that these tests start."""

import os
from pathlib import Path

import pytest
from e2e.conftest import certificate, server, start_server, videos, workspace  # noqa: F401
from release import images, plane, release  # noqa: F401


@pytest.fixture(scope="session")
def cluster_tools(build):
    """The bin folder of environment.yml."""
    return Path(os.environ["VT_CLUSTER_TOOLS"])
