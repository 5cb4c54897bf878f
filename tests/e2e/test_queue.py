"""Jobs that compete for slots."""

import psutil

LONG = ("train.steps=120", "eval.every=0", "checkpoint.every=0")


def test_preemption_and_a_pause_lose_no_step(workspace, server):
    workspace.train(*LONG, "output=unbroken")
    job = server.submit(*LONG)
    workspace.wait_until(workspace.losses)
    assert server.call("PauseJob", id=job)["job"]["state"] == "JOB_STATE_PAUSING"
    paused = server.await_state(job, "PAUSED")
    assert paused["last_checkpoint"]["step"] == len(workspace.losses())
    assert not workspace.running()

    server.call("ResumeJob", id=job)
    urgent = server.submit("output=urgent", "priority=-1")
    waiting = server.await_job(urgent, lambda now: now["waiting_reason"])
    assert waiting["waiting_reason"] == "it needs 2 slots, and 0 of 2 are free; it is first in line"
    workspace.wait_until(lambda: len(workspace.losses()) > paused["last_step"]["step"])
    server.call("SetJobPriority", id=urgent, priority=5)

    events = server.events(job)
    messages = [event.get("state_changed", {}).get("message") for event in events]
    assert f"it was preempted by {urgent}" in messages
    assert [event["step"]["step"] for event in events if "step" in event] == list(range(1, 121))
    assert server.get(urgent)["state"] == "JOB_STATE_SUCCEEDED"
    assert server.get(job)["failures"] == 0
    assert workspace.weights() == workspace.weights("unbroken")


def test_a_range_of_workers_takes_what_is_free_at_each_attempt(workspace, server):
    other = server.submit("output=other", "resources.workers=1", "train.steps=1000000")
    flexible = ("resources.workers=4", "resources.min_workers=1", "train.micro_batches=4")
    job = server.submit(*flexible, "train.steps=60", "eval.every=0")
    workspace.wait_until(workspace.losses)
    server.call("PauseJob", id=job)
    server.vtctl("cancel", other)
    server.await_state(other, "CANCELLED")
    server.call("ResumeJob", id=job)
    starts = [e["training_started"] for e in server.events(job) if "training_started" in e]
    assert [start["workers"] for start in starts] == [1, 2]
    assert len(workspace.losses()) == 60


def test_each_job_sees_only_its_own_gpus_also_after_they_are_renumbered(workspace, start_server):
    nvml = str(workspace.build / "tests/nvml")
    workspace.use_stand_in_worker(LD_LIBRARY_PATH=nvml, CUDA_VISIBLE_DEVICES="3,GPU-b,0")
    server = start_server("--slots=8", "--min-slots=1")
    slots = server.call("GetCluster")["slots"]
    assert [slot["gpu_uuid"] for slot in slots] == ["GPU-d", "GPU-b", "GPU-a"]
    assert slots[0]["gpu_memory_bytes"] == str(80 << 30)

    def gpus(job):
        ranks = server.await_job(job, lambda now: now["ranks"])["ranks"]
        worker = psutil.Process(ranks[0]["pid"])
        assert f"--gpu={ranks[0]['rank']}" in worker.cmdline()
        return worker.environ()["CUDA_VISIBLE_DEVICES"]

    first = server.submit("train.steps=1000000")
    assert gpus(first) == "GPU-d,GPU-b"
    server.kill()
    del workspace.environment["CUDA_VISIBLE_DEVICES"]
    server.start()
    second = server.submit("train.steps=1000000", "output=second")
    assert gpus(second) == "GPU-a,GPU-c"
    holders = [slot["job_id"] for slot in server.call("GetCluster")["slots"]]
    assert holders == [second, first, second, first]
    server.kill()
    workspace.environment["CUDA_VISIBLE_DEVICES"] = ""
    refusal = workspace.finish(workspace.start("vt-server", "--state=state"), 1).stderr
    assert "no GPU was found, but this server had some" in refusal
