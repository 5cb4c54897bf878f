"""The client of vtrain, a training service for video models.

Results are the API's own Protobuf messages, which are all in `vtrain.v1`.
"""

from importlib import metadata as _metadata

from vtrain._client import Client
from vtrain._errors import (
    AccessError,
    Error,
    InvalidError,
    JobFailedError,
    LimitError,
    NotFoundError,
    StateError,
    UnavailableError,
)
from vtrain._spec import load_spec
from vtrain.v1.job_pb2 import Event, Job, JobState
from vtrain.v1.job_spec_pb2 import JobSpec

__version__ = _metadata.version("vtrain")

__all__ = [
    "AccessError",
    "Client",
    "Error",
    "Event",
    "InvalidError",
    "Job",
    "JobFailedError",
    "JobSpec",
    "JobState",
    "LimitError",
    "NotFoundError",
    "StateError",
    "UnavailableError",
    "load_spec",
]
