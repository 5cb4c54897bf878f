"""Forwards a job's metrics and samples to Weights & Biases. It needs the extra `vtrain[wandb]`."""

from __future__ import annotations

import logging
import tempfile
from pathlib import Path, PurePosixPath
from typing import Any

import wandb
from google.protobuf.json_format import MessageToDict

from vtrain import AccessError, Client, Event, Job, NotFoundError

__all__ = ["forward"]

_STEP = "step"
_JOB = "vtrain/job"
_CURSOR = "vtrain/cursor"

_log = logging.getLogger(__name__)


def forward(client: Client, job: Job | str, run: wandb.Run) -> Job:
    """Logs the job's past and live events to `run`, and returns the job once it has ended.

    A run that already holds some of this job's events gets only the rest.
    """
    job = client.get(job)
    spec = MessageToDict(job.spec, preserving_proto_field_name=True)
    run.config.update(spec, allow_val_change=True)
    cursor = run.summary.get(_CURSOR, 0) if run.summary.get(_JOB) == job.id else 0
    for name in (_STEP, _JOB, _CURSOR):
        run.define_metric(name, hidden=True)
    defined: set[str] = set()
    for event in client.watch(job, cursor):
        with tempfile.TemporaryDirectory(prefix="vtrain-") as folder:
            step, values = _values(client, event, Path(folder))
            # W&B drops a row whose own step goes back, as a job's does when it restarts. So W&B
            # counts the rows, and the job's step is a column that the charts take as their axis.
            for name in values.keys() - defined:
                run.define_metric(name, step_metric=_STEP)
                defined.add(name)
            if values:
                run.log({**values, _STEP: step, _JOB: job.id, _CURSOR: event.cursor})
    return client.get(job)


def _values(client: Client, event: Event, folder: Path) -> tuple[int, dict[str, Any]]:
    """The event's step, and its values under their names in metrics.jsonl."""
    if event.HasField("step"):
        step = event.step
        return step.step, {
            "loss": step.loss,
            "step_seconds": step.step_seconds,
            "data_wait_seconds": step.data_wait_seconds,
            "clips": step.clips,
            "attempt": event.attempt,
            **step.metrics,
        }
    if event.HasField("evaluation"):
        scores = {"val/clips": event.evaluation.clips, **event.evaluation.metrics}
        return event.evaluation.step, {**scores, **_samples(client, event, folder)}
    return 0, {}


def _samples(client: Client, event: Event, folder: Path) -> dict[str, Any]:
    media: dict[str, Any] = {}
    for number, path in enumerate(event.evaluation.sample_paths):
        is_video = path.endswith(".mp4")
        copy = folder / f"{number}{PurePosixPath(path).suffix}"
        try:
            client.download_file(event.job_id, path, copy)
        except (NotFoundError, AccessError) as error:
            # A viewer may read a job's metrics but not its files, and samples get deleted.
            _log.warning("leaving out the sample %r: %r", path, str(error))
            continue
        if copy.suffix == ".txt":
            name = PurePosixPath(path).stem.split("-", 2)[-1]  # Without "step-N-".
            media[f"samples/{name}"] = copy.read_text(encoding="utf-8").removesuffix("\n")
        elif is_video:
            media.setdefault("samples/video", []).append(wandb.Video(str(copy), format="mp4"))
        else:
            media.setdefault("samples/image", []).append(wandb.Image(str(copy)))
    return media
