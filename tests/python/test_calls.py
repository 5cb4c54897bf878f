"""Errors, pages, retries and broken streams."""

import threading

import grpc
import pytest

import vtrain
from vtrain.v1 import job_service_pb2 as api

Code = grpc.StatusCode


def event(cursor):
    return api.WatchJobResponse(event=vtrain.Event(cursor=cursor))


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (Code.INVALID_ARGUMENT, vtrain.InvalidError),
        (Code.NOT_FOUND, vtrain.NotFoundError),
        (Code.UNAUTHENTICATED, vtrain.AccessError),
        (Code.PERMISSION_DENIED, vtrain.AccessError),
        (Code.FAILED_PRECONDITION, vtrain.StateError),
        (Code.RESOURCE_EXHAUSTED, vtrain.LimitError),
        (Code.INTERNAL, vtrain.Error),
    ],
)
def test_a_refusal_is_typed_and_not_retried(client, service, code, expected):
    service.GetJob = service.WatchJob = lambda _, context: context.abort(code, "the cause")
    for call in (lambda: client.get("a"), lambda: next(client.watch(service.job))):
        with pytest.raises(vtrain.Error, match=r"^the cause$") as error:
            call()
        assert error.type is expected
    assert len(service.calls) == 2


def test_a_submit_is_retried_under_one_request_id(client, service):
    def lose_the_first_answer(request, context):
        if len(service.calls) == 1:
            context.abort(Code.UNAVAILABLE, "")
        return api.SubmitJobResponse(job=service.job)

    service.SubmitJob = lose_the_first_answer
    assert client.submit({"name": "a"}) == client.submit({"name": "a"}) == service.job
    first, retry, second = (request.request_id for request in service.requests("SubmitJob"))
    assert first == retry != second


def test_a_change_goes_to_the_id_that_a_name_first_meant(client, service):
    service.DeleteJob = lambda request, _: api.DeleteJobResponse(job=vtrain.Job(id=request.id))
    assert client.delete("a-name").id == service.job.id


def test_lists_go_through_all_pages(client, service):
    service.ListJobs = lambda request, _: api.ListJobsResponse(
        jobs=[vtrain.Job(id=request.page_token)],
        next_page_token={"": "b", "b": "c", "c": ""}[request.page_token],
    )
    service.ListArtifacts = lambda request, _: api.ListArtifactsResponse(
        artifacts=[api.Artifact(path=request.page_token)],
        next_page_token="" if request.page_token else "b",
    )
    states = [vtrain.JobState.JOB_STATE_PAUSED, vtrain.JobState.JOB_STATE_QUEUED]
    jobs = client.jobs(states=["paused", states[1]], owner="ada", name="a*")
    assert [job.id for job in jobs] == ["", "b", "c"]
    last = api.ListJobsRequest(states=states, owner="ada", name="a*", page_token="c")
    assert service.requests("ListJobs")[-1] == last
    assert [artifact.path for artifact in client.artifacts("a")] == ["", "b"]
    with pytest.raises(vtrain.InvalidError, match="'done' is not one of: queued, running"):
        next(client.jobs(states="done"))


@pytest.mark.parametrize("code", [Code.UNAVAILABLE, Code.CANCELLED])
def test_a_watch_goes_on_after_its_last_event(client, service, code):
    def three_at_a_time(request, context):
        yield from map(event, range(request.after_cursor + 1, request.after_cursor + 4))
        if request.after_cursor < 8:
            context.abort(code, "")

    service.WatchJob = three_at_a_time
    assert [event.cursor for event in client.watch("a-name", 2)] == list(range(3, 12))
    assert {request.id for request in service.requests("WatchJob")} == {service.job.id}


def test_a_watch_outlasts_a_restart(client, service):
    stopped = threading.Event()

    def watch(request, context):
        yield event(request.after_cursor + 1)
        stopped.wait()

    service.WatchJob = watch
    events = client.watch("a")
    assert next(events).cursor == 1
    service.stop()
    stopped.set()
    threading.Timer(0.3, service.start).start()
    assert [event.cursor for event in events] == [2]


def test_leaving_a_watch_ends_its_call(client, service):
    ended = threading.Event()

    def watch(request, context):
        context.add_callback(ended.set)
        yield event(1)
        ended.wait()

    service.WatchJob = watch
    for _ in client.watch("a"):
        break
    assert ended.wait(120)


def test_logs_go_on_from_their_offset(client, service):
    def logs(request, context):
        yield api.StreamLogsResponse(text=f"from {request.offset}\n", attempt=2, next_offset=40)
        if not request.offset:
            context.abort(Code.UNAVAILABLE, "")

    service.StreamLogs = logs
    assert "".join(client.logs("a", rank=1, tail_lines=5, follow=True)) == "from 0\nfrom 40\n"
    same = {"id": service.job.id, "rank": 1, "follow": True}
    assert service.requests("StreamLogs") == [
        api.StreamLogsRequest(**same, tail_lines=5),
        api.StreamLogsRequest(**same, attempt=2, offset=40),
    ]


def test_gives_up_on_a_server_that_stays_away(service):
    service.GetJob = service.WatchJob = lambda _, context: context.abort(Code.UNAVAILABLE, "away")
    client = vtrain.Client(service.address, reconnect_seconds=0.1)
    for call in (lambda: client.get("a"), lambda: next(client.watch(service.job))):
        with pytest.raises(vtrain.UnavailableError, match=f"{service.address} without TLS: away"):
            call()


def test_wait_returns_only_a_success(client, service):
    service.job.state = vtrain.JobState.JOB_STATE_PAUSED
    with pytest.raises(TimeoutError, match="job-0000002a has not ended"):
        client.wait("a", timeout=0.1)
    service.job.MergeFrom(vtrain.Job(state="JOB_STATE_FAILED", message="out of memory"))
    with pytest.raises(vtrain.JobFailedError, match="job-0000002a failed: out of memory") as error:
        client.wait("a")
    assert error.value.job == service.job
    service.job.state = vtrain.JobState.JOB_STATE_SUCCEEDED
    assert client.wait("a", timeout=0) == service.job


def test_the_timeout_of_wait_holds_while_the_server_is_away(service):
    client = vtrain.Client(service.address, reconnect_seconds=1e9)
    client.get("a")
    service.GetJob = lambda _, context: context.abort(Code.UNAVAILABLE, "")
    with pytest.raises(TimeoutError, match="did not answer in time"):
        client.wait("a", timeout=0)


def test_a_closed_client_says_so(client):
    client.close()
    with pytest.raises(vtrain.Error, match="the client is closed"):
        client.cluster()
