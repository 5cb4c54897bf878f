"""Jobs as pods: the chart, on a real control plane, with the coordinator as its service account."""

import contextlib
import json
import signal

from release import DATA, FOR_EVER, STAND_IN

RUN = "runs/admin/run"


def test_two_pods_train_through_a_deleted_pod_and_a_coordinator_restart(release, workspace):
    release.install()
    name = "a $(VT_WORKER_TOKEN) \"b\" {{c}} 'é'"
    job = release.submit("train.steps=80", "eval.every=80", f"name={name}")
    workspace.wait_until(lambda: workspace.losses(RUN))
    first, second = (release.pod(job, 1, index) for index in (0, 1))
    with release.frozen(first):
        [made], [secret], pods = map(release.objects, ("jobs", "secrets", "pods"))
        assert made["metadata"]["annotations"]["vtrain/job-name"] == name
        assert made["spec"]["completionMode"] == "Indexed"
        assert (made["spec"]["completions"], made["spec"]["backoffLimit"]) == (2, 0)
        assert secret["metadata"]["ownerReferences"][0]["uid"] == made["metadata"]["uid"]
        [worker] = release.workers(second)
        token = worker.environ()["VT_WORKER_TOKEN"]
        assert token == release.secret(f"{job}-1")["token"]
        assert token not in json.dumps([made, pods, worker.cmdline()])
        assert f"--read-root={workspace.folder / DATA}" in worker.cmdline()
        assert len({pod["spec"]["nodeName"] for pod in pods}) == 2

        release.kubectl("delete", "pod", second, "--wait=false")
        workspace.wait_until(lambda: release.nodes.containers[second].kill_time)

    again = release.pod(job, 2, 0)
    saved = len(workspace.losses(RUN))
    workspace.wait_until(lambda: len(workspace.losses(RUN)) > saved)
    with contextlib.ExitStack() as hold:
        hold.enter_context(release.frozen(again))
        before = release.coordinator()
        before.process.kill()
        release.await_coordinator(other_than=before)
        # The job takes its last steps unheard, and its workers keep their events until they are.
        with release.coordinator_away():
            hold.close()
            workspace.wait_until((workspace.folder / RUN / "final").exists)

    [reason] = release.requeues(job)
    assert reason.startswith(f"pod {second} on ")
    assert reason.endswith(" was deleted")
    steps = [event["step"]["step"] for event in release.events(job) if "step" in event]
    assert steps == list(range(1, 81))
    done = release.get(job)
    assert (done["attempt"], done["failures"]) == (2, 0)
    assert done["model_path"] == f"{workspace.folder}/{RUN}/final"
    release.await_nothing_left()
    assert "training_started" in release.vtctl("logs", job).stdout

    workspace.train("train.steps=80", "eval.every=80", "output=local")
    assert workspace.weights(RUN) == workspace.weights("local")


def test_save_pause_and_cancel_reach_the_two_workers_of_one_pod(release, workspace):
    release.install(
        coordinator={"image": {"repository": "vtrain-worker-cpu"}},
        workers={"perPod": 8, "resources": {"requests": {"memory": "1Gi"}}},
    )
    refusal = release.vtctl("submit", *workspace.job("data.clip.frames=4"), code=1)
    assert "data.clip" in refusal.stderr

    job = release.submit(FOR_EVER, "checkpoint.every=100000000", "eval.every=100000000")
    release.await_steps(job)
    assert len(release.workers(release.pod(job, 1, 0))) == 2
    release.vtctl("save", job)
    release.await_job(job, lambda now: "last_checkpoint" in now)
    release.vtctl("pause", job)
    paused = release.await_state(job, "PAUSED")
    assert paused["last_checkpoint"]["step"] == paused["last_step"]["step"]
    release.await_nothing_left()
    release.vtctl("cancel", job)
    assert sum("checkpoint" in event for event in release.events(job, code=1)) == 2


def test_a_small_coordinator_leaves_a_bad_job_to_rank_zero(release, workspace):
    release.install()
    assert "leads outside" in release.vtctl("submit", *workspace.job("output=x"), code=1).stderr
    job = release.submit("data.clip.frames=4")
    failed = release.await_state(job, "FAILED")
    assert failed["message"].startswith("data.clip")
    assert failed["attempt"] == 1
    release.await_nothing_left()


def test_a_drain_and_a_preemption_are_free_and_a_crash_is_charged(release):
    release.install(slots=2, workers=STAND_IN)
    job = release.submit(FOR_EVER)
    release.await_steps(job)
    node = f"{release.namespace}-b"
    release.kubectl("drain", node, "--delete-emptydir-data")
    release.await_reason(job, "1 node(s) were unschedulable")
    release.kubectl("uncordon", node)

    release.await_steps(job, attempt=2)
    urgent = release.submit("priority=1", "output=runs/admin/urgent")
    release.await_state(urgent, "SUCCEEDED")

    assert release.await_steps(job, attempt=3)["failures"] == 0
    release.workers(release.pod(job, 3, 1))[0].send_signal(signal.SIGSEGV)
    assert release.await_steps(job, attempt=4)["failures"] == 1

    container = release.nodes.containers[release.pod(job, 4, 1)]
    container.reason = "OOMKilled"
    container.kill()
    evicted, preempted, crashed = release.requeues(job, code=1)
    assert f"on {node} was evicted" in evicted
    assert preempted == f"it was preempted by {urgent}"
    assert crashed.startswith("worker 1 was killed by signal 11")
    assert release.get(job)["message"].startswith("worker 1 was killed because memory ran out")
    release.await_nothing_left()


def test_a_stuck_worker_is_killed_although_its_pod_has_a_long_grace(release, workspace):
    release.install(
        coordinator={"extraArgs": ["--lost-pod-seconds=600"]},
        workers=STAND_IN | {"env": [{"name": "STUCK", "value": "1"}]},
    )
    job = release.submit(FOR_EVER)
    release.await_steps(job)
    stuck = release.pod(job, 1, 0)
    release.kubectl("delete", "pod", stuck, "--wait=false")
    workspace.wait_until(lambda: release.nodes.containers[stuck].kill_time)
    release.workers(release.pod(job, 1, 1))[0].send_signal(signal.SIGSEGV)
    release.await_steps(job, attempt=2)
    assert stuck not in release.nodes.containers


def test_the_next_attempt_takes_the_run_folder_from_a_frozen_rank_zero(release, workspace):
    release.install(
        coordinator={"extraArgs": ["--lost-pod-seconds=1"]},
        workers={"resources": {"requests": {"memory": "12Gi"}}},
    )
    job = release.submit("train.steps=60", "eval.every=60", "recovery.silence_seconds=8")
    workspace.wait_until(lambda: workspace.losses(RUN))
    lost = release.pod(job, 1, 0)
    with release.frozen(lost):
        [node] = [p["spec"]["nodeName"] for p in release.objects("pods") if lost in json.dumps(p)]
        release.nodes.nodes[node].silent = True
        release.kubectl("cordon", node)
        [reason] = release.requeues(job)
        assert reason.startswith("worker 0 gave no sign of life")

    assert release.nodes.containers[lost].process.wait(60) != 0
    assert [line["step"] for line in workspace.metrics(RUN) if "loss" in line] == [*range(1, 61)]


def test_a_job_that_the_api_server_calls_malformed_fails_with_its_words(release):
    release.install(workers=STAND_IN | {"podSpec": {"runtimeClasName": "nvidia"}})
    failed = release.await_state(release.submit(), "FAILED")
    assert failed["message"].startswith("its Job cannot be created: ")
    assert "runtimeClasName" in failed["message"]
    assert failed["attempt"] == 1


def test_a_half_placed_gang_says_why_and_queues_again_uncharged(release):
    requests = {"requests": {"memory": "1Gi"}}
    gpus = {"gpuResource": "nvidia.com/gpu", "perPod": 2, "resources": requests}
    release.install(slots=6, workers=STAND_IN | gpus | {"placementSeconds": 8})
    # Its own deadline for starting runs only once it is placed.
    six = ("resources.workers=6", "train.micro_batches=6")
    job = release.submit(FOR_EVER, *six, "recovery.start_seconds=2")
    release.await_reason(job, "2 of its 3 pods have started; pod ")
    text = release.vtctl("get", job).stdout
    assert "fits on no machine" in text
    assert "Insufficient nvidia.com/gpu" in text
    release.await_job(job, lambda now: len(now["ranks"]) == 4)
    pod = next(name for name in release.nodes.containers if name.startswith(job))
    flags = [set(worker.cmdline()) for worker in release.workers(pod)]
    assert [{"--gpu=0", "--gpu=1"} & own for own in flags] == [{"--gpu=0"}, {"--gpu=1"}]

    queued = release.await_state(job, "QUEUED")
    assert queued["message"].startswith("it was not placed within 8s: 2 of its 3 pods")
    assert queued["failures"] == 0
    release.await_job(job, lambda now: now["attempt"] > queued["attempt"])
    release.vtctl("cancel", job)
    release.await_state(job, "CANCELLED")
    release.await_nothing_left()


def test_a_quota_and_a_missing_image_are_named_and_an_upgrade_mends_them(release):
    release.install(workers={"image": {"repository": "no-such-image"}})
    limit = {"requests.cpu": "1"}
    release.create("resourcequotas", {"metadata": {"name": "small"}, "spec": {"hard": limit}})
    job = release.submit()
    release.await_reason(job, "exceeded quota: small")
    release.kubectl("delete", "resourcequota", "small")
    release.await_reason(job, "cannot pull the image no-such-image:")
    release.vtctl("pause", job)
    release.await_state(job, "PAUSED")

    # The client goes on with the token and the authority that it has.
    before = release.coordinator()
    release.upgrade(workers=STAND_IN)
    release.await_coordinator(other_than=before)
    release.vtctl("resume", job)
    assert release.await_state(job, "SUCCEEDED")["failures"] == 0
    release.await_nothing_left()


def test_a_new_coordinator_adopts_its_jobs_and_removes_orphans(release, workspace):
    release.install(workers=STAND_IN | {"resources": {"requests": {"memory": "1Gi"}}})
    kept = release.submit(FOR_EVER)
    crashed = release.submit(FOR_EVER, "output=runs/admin/other", "resources.workers=1")
    release.await_steps(kept)
    release.await_steps(crashed)
    pods = [release.pod(kept, 1, index) for index in (0, 1)]
    template = release.objects("jobs")[0]["spec"]["template"]["spec"]

    def leave_job(name, coordinator):
        job, _, attempt = name.rpartition("-")
        labels = {"vtrain/coordinator": coordinator, "vtrain/job": job, "vtrain/attempt": attempt}
        about = {"name": name, "labels": labels, "annotations": {"vtrain/slots": "3"}}
        spec = {"suspend": True, "template": {"spec": template}}
        release.create("jobs", {"metadata": about, "spec": spec})

    with release.coordinator_away():
        release.workers(release.pod(crashed, 1, 0))[0].send_signal(signal.SIGSEGV)
        leave_job("job-unknown-1", "vtrain")
        leave_job(f"{kept}-0", "vtrain")
        leave_job("job-theirs-1", "another")

    assert release.await_steps(crashed, attempt=2)["failures"] == 1
    wanted = {f"{kept}-1", f"{crashed}-2", "job-theirs-1"}
    workspace.wait_until(lambda: {j["metadata"]["name"] for j in release.objects("jobs")} == wanted)
    assert [release.pod(kept, 1, index) for index in (0, 1)] == pods

    release.kubectl("delete", "job", f"{kept}-1")
    assert release.await_steps(kept, attempt=2)["failures"] == 0
