"""Writes a job's files to disk: each whole or not at all, and only where it was asked to."""

import os
import uuid
from contextlib import closing
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from vtrain._connection import Connection
from vtrain._errors import Error
from vtrain.v1.job_service_pb2 import DownloadArtifactRequest, DownloadArtifactResponse


def target_within(folder: Path, name: str) -> Path:
    """Where the file `name` goes. The name comes from the server, and is not trusted."""
    # Windows' rules know both separators, and drives.
    path = PureWindowsPath(name)
    if path.anchor or not path.parts or ".." in path.parts or "\0" in name:
        raise Error(f"the server named a file outside the run folder: {name!r}")
    target = folder / name
    if not target.parent.resolve().is_relative_to(folder.resolve()):
        raise Error(f"{target}: a link leads out of {folder}")
    return target


def fetch(connection: Connection, job_id: str, path: str, target: Path) -> None:
    """Replaces `target` with the job's file `path`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".vtrain-{uuid.uuid4().hex}.part")
    try:
        with partial.open("xb") as file:
            while not _copy(connection, DownloadArtifactRequest(id=job_id, path=path), file):
                file.seek(0)
                file.truncate()
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _copy(connection: Connection, request: DownloadArtifactRequest, file: BinaryIO) -> bool:
    """False if the file changed while the stream was broken, so that its parts may not match."""

    def advance(piece: DownloadArtifactResponse) -> None:
        request.offset += len(piece.data)

    artifact = None
    with closing(connection.stream(request, DownloadArtifactResponse, advance)) as pieces:
        for piece in pieces:
            if artifact is None:
                artifact = piece.artifact
            elif piece.HasField("artifact") and piece.artifact != artifact:
                return False
            if request.offset > artifact.bytes:
                break
            file.write(piece.data)
    if artifact is None or request.offset != artifact.bytes:
        raise Error(f"{request.path}: the server sent {request.offset} bytes, not the file's size")
    return True
