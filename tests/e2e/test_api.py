"""The API as a client sees it that knows nothing but gRPC's reflection."""

import base64

import pytest


def test_grpcurl_finds_the_service_and_its_health(server):
    assert "vtrain.v1.JobService" in server.grpcurl("list").stdout
    for service in ("", "vtrain.v1.JobService"):
        assert server.call("grpc.health.v1.Health/Check", service=service) == {"status": "SERVING"}


def test_a_finished_jobs_results_and_what_deleting_it_leaves(workspace, server):
    job = server.submit("name=my-vae")
    server.vtctl("wait", "my-")
    run = workspace.folder / "run"

    checkpoints = server.call("ListCheckpoints", id="my-vae")["checkpoints"]
    assert [checkpoint["step"] for checkpoint in checkpoints] == [8, 10]
    newest = run / "checkpoints/step-00000010"
    assert checkpoints[1]["path"] == str(newest)
    assert int(checkpoints[1]["bytes"]) == sum(file.stat().st_size for file in newest.iterdir())

    everything = {s["name"]: s["points"] for s in server.call("QueryMetrics", id=job)["series"]}
    assert set(everything) == {name for line in workspace.metrics() for name in line} - {"step"}
    assert [point["mean"] for point in everything["loss"]] == workspace.losses()
    [halves] = server.call("QueryMetrics", id=job, metrics=["loss"], max_points=2)["series"]
    assert halves["points"][1]["mean"] == pytest.approx(sum(workspace.losses()[5:]) / 5)

    log = (run / "logs/attempt-1-rank-0.log").read_text().splitlines(keepends=True)
    assert server.call("StreamLogs", id=job, tail_lines=2)["text"] == "".join(log[-2:])
    assert server.call("StreamLogs", id=job, rank=2) == "InvalidArgument: rank: must be from 0 to 1"

    listed = server.call("ListArtifacts", id=job, path="final")["artifacts"]
    assert [run / file["path"] for file in listed] == sorted((run / "final").iterdir())
    piece = server.call("DownloadArtifact", id=job, path="final/config.json", offset=5)
    assert base64.b64decode(piece["data"]) == (run / "final/config.json").read_bytes()[5:]

    before = sorted(run.rglob("*"))
    assert server.call("DeleteJob", id=job)["job"]["id"] == job
    assert server.call("GetJob", id=job).startswith("NotFound")
    assert sorted(run.rglob("*")) == before
    assert job not in server.scrape_text()


def test_limits_and_validation(workspace, start_server):
    server = start_server("--max-queued-jobs=1")
    running = server.submit("train.steps=1000000")
    spec = server.await_state(running, "RUNNING")["spec"] | {"output": str(workspace.folder / "b")}

    def submit(**changes):
        return server.call("SubmitJob", spec=spec | changes)

    assert server.call("SubmitJob", spec=spec, validate_only=True)["job"]["id"] == ""
    assert len(server.call("ListJobs")["jobs"]) == 1
    no_data = spec | {"data": spec["data"] | {"train": [{"path": "/nowhere"}]}}
    assert "/nowhere does not exist" in server.call("SubmitJob", spec=no_data, validate_only=True)
    assert "the limit is 1 MiB" in submit(name="x" * 2_000_000)
    assert submit(name="x" * 5_000_000).startswith("ResourceExhausted")
    assert submit()["job"]["state"] == "JOB_STATE_QUEUED"
    assert "--max-queued-jobs" in submit(output=str(workspace.folder / "c"))
