import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def build():
    if "VT_BUILD" not in os.environ:
        pytest.exit("run the tests with ./dev test", returncode=2)
    return Path(os.environ["VT_BUILD"])
