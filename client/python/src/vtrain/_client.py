"""A method for each call of vtrain.v1.JobService."""

from __future__ import annotations

import math
import os
import time
import uuid
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import cast

from vtrain import _download, _scalars, _settings
from vtrain._connection import Connection
from vtrain._errors import InvalidError, JobFailedError
from vtrain._spec import LoadedSpec, Overrides, SpecSource
from vtrain.v1 import job_service_pb2 as api
from vtrain.v1.job_pb2 import Event, Job, JobState
from vtrain.v1.job_spec_pb2 import JobSpec

_FINAL = (JobState.JOB_STATE_SUCCEEDED, JobState.JOB_STATE_FAILED, JobState.JOB_STATE_CANCELLED)


class Client:
    """A connection to vt-server, which threads may share.

    Arguments beat the `VT_*` environment variables, which beat vtctl's current context. Calls wait
    `reconnect_seconds` for a server that goes away. A `job` is a Job, an id, a name, or the start
    of an id or name.
    """

    def __init__(
        self,
        server: str | None = None,
        *,
        context: str | None = None,
        token: str | None = None,
        tls: bool | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        insecure: bool | None = None,
        reconnect_seconds: float = 120,
    ) -> None:
        settings = _settings.resolve(
            server=server, context=context, token=token, tls=tls, ca_file=ca_file, insecure=insecure
        )
        self._connection = Connection(settings, reconnect_seconds)
        self._call = self._connection.call

    @property
    def server(self) -> str:
        """The HOST:PORT that calls go to."""
        return self._connection.server

    def close(self) -> None:
        """Ends the calls in progress. Jobs go on."""
        self._connection.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def submit(
        self, spec: SpecSource, overrides: Overrides = (), *, request_id: str | None = None
    ) -> Job:
        """Queues a job; see `load_spec` for the arguments.

        Retries never queue it twice. With a `request_id`, neither do other calls or processes.
        """
        request = api.SubmitJobRequest(request_id=request_id or str(uuid.uuid4()))
        return self._submit(LoadedSpec(spec, overrides), request)

    def validate(self, spec: SpecSource, overrides: Overrides = ()) -> JobSpec:
        """Makes every check of `submit` and queues nothing. Returns the spec with its defaults."""
        request = api.SubmitJobRequest(validate_only=True)
        return self._submit(LoadedSpec(spec, overrides), request).spec

    def get(self, job: Job | str) -> Job:
        """The job as it is now."""
        request = api.GetJobRequest(id=job if isinstance(job, str) else job.id)
        return self._call(request, api.GetJobResponse).job

    def jobs(
        self, *, states: Iterable[JobState | str] = (), owner: str = "", name: str = ""
    ) -> Iterator[Job]:
        """Jobs, newest first. A state is like "running", and `name` a pattern like "vae-*"."""
        wanted = [_state(state) for state in ([states] if isinstance(states, str) else states)]
        request = api.ListJobsRequest(states=wanted, owner=owner, name=name)
        while True:
            page = self._call(request, api.ListJobsResponse)
            yield from page.jobs
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def cancel(self, job: Job | str) -> Job:
        """Has the job save a checkpoint and stop."""
        return self._call(api.CancelJobRequest(id=self._id(job)), api.CancelJobResponse).job

    def pause(self, job: Job | str) -> Job:
        """Has the job save a checkpoint and give up its slots until it is resumed."""
        return self._call(api.PauseJobRequest(id=self._id(job)), api.PauseJobResponse).job

    def resume(self, job: Job | str) -> Job:
        """Returns a paused job to the queue."""
        return self._call(api.ResumeJobRequest(id=self._id(job)), api.ResumeJobResponse).job

    def set_priority(self, job: Job | str, priority: int) -> Job:
        """Changes an unfinished job's priority, from -100 to 100."""
        request = api.SetJobPriorityRequest(id=self._id(job), priority=priority)
        return self._call(request, api.SetJobPriorityResponse).job

    def delete(self, job: Job | str) -> Job:
        """Forgets a finished job. Its run folder stays."""
        return self._call(api.DeleteJobRequest(id=self._id(job)), api.DeleteJobResponse).job

    def save(self, job: Job | str) -> None:
        """Has a running job save a checkpoint after its current step. An event follows."""
        self._call(api.SaveJobRequest(id=self._id(job)), api.SaveJobResponse)

    def wait(self, job: Job | str, timeout: float = math.inf) -> Job:
        """The job once it has succeeded; else JobFailedError, or TimeoutError after `timeout` s."""
        deadline = time.monotonic() + timeout
        request = api.GetJobRequest(id=job if isinstance(job, str) else job.id)
        pause = 0.02
        # Polling costs the same for any job; a watch would replay all of a long one's events.
        while True:
            # However short the timeout, a question gets a second for its answer.
            job = self._call(request, api.GetJobResponse, max(deadline, time.monotonic() + 1)).job
            request.id = job.id
            if job.state == JobState.JOB_STATE_SUCCEEDED:
                return job
            if job.state in _FINAL:
                raise JobFailedError(job)
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError(f"{job.id} has not ended after {timeout:g} s")
            time.sleep(min(pause := min(pause * 1.5, 1), left))

    def watch(self, job: Job | str, after_cursor: int = 0) -> Generator[Event, None, None]:
        """The job's events, past and live, to its end, with no gap or repeat."""
        request = api.WatchJobRequest(id=self._id(job), after_cursor=after_cursor)

        def advance(response: api.WatchJobResponse) -> None:
            request.after_cursor = response.event.cursor

        for response in self._connection.stream(request, api.WatchJobResponse, advance):
            yield response.event

    def logs(
        self,
        job: Job | str,
        *,
        rank: int = 0,
        attempt: int = 0,
        tail_lines: int = 0,
        follow: bool = False,
    ) -> Generator[str, None, None]:
        """Pieces of a worker's log: by default, all of its newest attempt's.

        With `follow`, it goes on through later attempts until the job ends.
        """
        request = api.StreamLogsRequest(
            id=self._id(job), rank=rank, attempt=attempt, tail_lines=tail_lines, follow=follow
        )

        def advance(piece: api.StreamLogsResponse) -> None:
            request.attempt, request.offset, request.tail_lines = (
                piece.attempt,
                piece.next_offset,
                0,
            )

        for piece in self._connection.stream(request, api.StreamLogsResponse, advance):
            yield piece.text

    def metrics(
        self,
        job: Job | str,
        *names: str,
        first_step: int = 0,
        last_step: int = 0,
        max_points: int = 200,
    ) -> dict[str, list[api.MetricPoint]]:
        """The history of the named metrics, or of all, downsampled. `last_step` 0 is the latest."""
        request = api.QueryMetricsRequest(
            id=self._id(job),
            metrics=names,
            first_step=first_step,
            last_step=last_step,
            max_points=max_points,
        )
        response = self._call(request, api.QueryMetricsResponse)
        return {series.name: list(series.points) for series in response.series}

    def checkpoints(self, job: Job | str) -> list[api.StoredCheckpoint]:
        """The checkpoints in the job's run folder, by ascending step."""
        request = api.ListCheckpointsRequest(id=self._id(job))
        return list(self._call(request, api.ListCheckpointsResponse).checkpoints)

    def artifacts(self, job: Job | str, path: str = "") -> Iterator[api.Artifact]:
        """The files at or below `path` in the job's run folder, in order of path."""
        request = api.ListArtifactsRequest(id=self._id(job), path=path)
        while True:
            page = self._call(request, api.ListArtifactsResponse)
            yield from page.artifacts
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def download(self, job: Job | str, path: str, folder: str | os.PathLike[str]) -> list[Path]:
        """Copies the files at or below `path` into `folder`, laid out as in the run folder."""
        job = self.get(job)
        names = [artifact.path for artifact in self.artifacts(job, path)]
        targets = [_download.target_within(Path(folder), name) for name in names]
        for name, target in zip(names, targets, strict=True):
            _download.fetch(self._connection, job.id, name, target)
        return targets

    def download_file(self, job: Job | str, path: str, target: str | os.PathLike[str]) -> None:
        """Copies one file of the job's run folder to `target`."""
        _download.fetch(self._connection, self._id(job), path, Path(target))

    def cluster(self) -> api.GetClusterResponse:
        """The slots, who uses them, and who the caller is."""
        return self._call(api.GetClusterRequest(), api.GetClusterResponse)

    def _id(self, job: Job | str) -> str:
        # A name may come to mean another job before a retry or the next page.
        return self.get(job).id if isinstance(job, str) else job.id

    def _submit(self, loaded: LoadedSpec, request: api.SubmitJobRequest) -> Job:
        request.spec.CopyFrom(loaded.spec)
        try:
            return self._call(request, api.SubmitJobResponse).job
        except InvalidError as error:
            raise loaded.locate(str(error)) from None


def _state(state: JobState | str) -> JobState:
    if not isinstance(state, str):
        return state
    try:
        return cast(JobState, _scalars.choice(JobState.DESCRIPTOR, state))
    except ValueError as error:
        raise InvalidError(f"states: {error}") from None
