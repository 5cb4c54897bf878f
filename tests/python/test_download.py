"""Downloads are whole, and stay in their folder whatever the server says."""

from pathlib import Path

import grpc
import pytest

import vtrain
from vtrain.v1 import job_service_pb2 as api


def piece(data, size=None, time=0):
    artifact = None if size is None else api.Artifact(bytes=size, time={"seconds": time})
    return api.DownloadArtifactResponse(artifact=artifact, data=data)


def offer(service, *names):
    artifacts = [api.Artifact(path=name) for name in names]
    service.ListArtifacts = lambda *_: api.ListArtifactsResponse(artifacts=artifacts)
    service.DownloadArtifact = lambda *_: iter([piece(b"ab", 3), piece(b"c")])


def files():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_keeps_the_run_folders_layout(client, service):
    offer(service, "final/a", "final/b/c")
    assert client.download("a", "final", "out") == [Path("out/final/a"), Path("out/final/b/c")]
    assert files() == {"out/final/a": b"abc", "out/final/b/c": b"abc"}


@pytest.mark.parametrize("name", ["../x", "a/../../x", "{cwd}/x", "..\\x", "C:x", "", ".", "a\0"])
def test_refuses_a_name_that_leaves_the_folder(client, service, name):
    offer(service, "good", name.format(cwd=Path.cwd()))
    with pytest.raises(vtrain.Error, match="outside the run folder"):
        client.download("a", "", "out")
    assert files() == {}


def test_does_not_write_through_links(client, service):
    for folder in ("out", "private"):
        Path(folder).mkdir()
    Path("private/file").write_bytes(b"mine")
    Path("out/folder").symlink_to("../private")
    Path("out/file").symlink_to("../private/file")
    offer(service, "folder/new/file")
    with pytest.raises(vtrain.Error, match="a link leads out of out"):
        client.download("a", "", "out")
    offer(service, "file")
    client.download("a", "", "out")
    assert files() == {"private/file": b"mine", "out/file": b"abc"}


@pytest.mark.parametrize(
    ("now", "time", "offsets"),
    [(b"abcd", 0, [0, 2]), (b"ABCD", 1, [0, 2, 0]), (b"A", 1, [0, 2, 0])],
)
def test_goes_on_after_a_break_unless_the_file_changed(client, service, now, time, offsets):
    def download(request, context):
        if len(service.calls) == 1:
            yield piece(b"ab", 4)
            context.abort(grpc.StatusCode.UNAVAILABLE, "")
        yield piece(now[request.offset :], len(now), time)

    service.DownloadArtifact = download
    client.download_file(service.job, "a", "copy")
    assert files() == {"copy": now}
    assert [request.offset for request in service.requests("DownloadArtifact")] == offsets


@pytest.mark.parametrize("pieces", [[], [piece(b"ab", 3)], [piece(b"ab", 3), piece(b"cd")]])
def test_a_wrong_size_leaves_the_old_file(client, service, pieces):
    Path("copy").write_bytes(b"old")
    service.DownloadArtifact = lambda *_: iter(pieces)
    with pytest.raises(vtrain.Error, match="not the file's size"):
        client.download_file("a", "a", "copy")
    assert files() == {"copy": b"old"}
