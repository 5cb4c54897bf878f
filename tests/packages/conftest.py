"""The end-to-end fixtures."""

from e2e.conftest import start_server, videos, workspace  # noqa: F401
