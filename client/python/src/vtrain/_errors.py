"""The exceptions that the client raises. Those from a server carry its message."""

from vtrain.v1.job_pb2 import Job, JobState


class Error(Exception):
    """The base of all the others, and any failure that has no class of its own."""


class InvalidError(Error, ValueError):
    """A spec, an argument or a connection setting is wrong."""


class NotFoundError(Error):
    """There is no such job or file."""


class AccessError(Error):
    """The token is missing or wrong, or does not allow this."""


class StateError(Error):
    """The job's state does not allow this, or another job owns the output folder."""


class LimitError(Error):
    """The queue is full, or another of the server's limits is reached."""


class UnavailableError(Error):
    """The server cannot be reached."""


class JobFailedError(Error):
    """The job that was waited for failed or was cancelled."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.job = job

    def __str__(self) -> str:
        ending = "was cancelled" if self.job.state == JobState.JOB_STATE_CANCELLED else "failed"
        return f"{self.job.id} {ending}: {self.job.message}".removesuffix(": ")
