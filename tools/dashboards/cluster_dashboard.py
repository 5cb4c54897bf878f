"""The slots, the queue, all jobs and the API."""

from grafana import Json, chart, dashboard, stat, table, variable

CLUSTER = 'job=~"$scrape_job"'
JOB_LINK = "/d/vtrain-job?var-job_id=${__value.raw}&${datasource:queryparam}&${__url_time_range}"
NAMED = "job_id, job_name"
LEGEND = "{{job_name}} {{job_id}}"


def series(name: str, where: str = "") -> str:
    return f"vtrain_{name}{{{CLUSTER}{where}}}"


def total(name: str, by: str = "", where: str = "") -> str:
    return f"sum by ({by}) ({series(name, where)})"


def rate(name: str, by: str, where: str = "", window: str = "$__rate_interval") -> str:
    return f"sum by ({by}) (rate({series(name, where)}[{window}]))"


def goodput(by: str) -> str:
    return f"{total('job_kept_seconds', by)} / {total('job_held_seconds_total', by)}"


def wait(quantile: float) -> str:
    buckets = rate("queue_wait_seconds_bucket", "le", window="6h")
    return f"histogram_quantile({quantile}, {buckets})"


SLOTS_OF_JOB = total("job_slots", "job_id")
OWNERS = f"max by (job_id, owner) ({series('job_info')})"

OVERVIEW = [
    stat(
        "Slots in use",
        "Of all slots.",
        "percentunit",
        f"{total('slots_in_use')} / {total('slots')}",
    ),
    stat("Running", "Jobs that run.", "none", total("jobs", where=', state="running"')),
    stat("Queued", "Jobs that wait.", "none", total("jobs", where=', state="queued"')),
    stat(
        "Longest wait",
        "Of the jobs that are queued now.",
        "dtdurations",
        f"max({series('job_waiting_seconds')}) or 0 * {total('slots')}",
    ),
]
JOBS = table(
    "Jobs",
    "Those that are unfinished, or ended in the last five minutes. An id opens the job.",
    f"max by ({NAMED}, owner, state) ({series('job_info')})",
    {
        "slots": ("none", SLOTS_OF_JOB),
        "progress": (
            "percentunit",
            f"{total('job_step', 'job_id')} / {total('job_target_steps', 'job_id')}",
        ),
        "loss": ("none", total("job_loss", "job_id")),
        "goodput": ("percentunit", goodput("job_id")),
        "failures": ("none", total("job_failures", "job_id")),
        "queued": ("dtdurations", total("job_queued_seconds_total", "job_id")),
    },
    links={"job_id": JOB_LINK},
)
QUEUE = [
    chart(
        "Slots",
        "`wanted` is what the queued jobs ask for.",
        "none",
        {"all": total("slots"), "in use": total("slots_in_use"), "wanted": total("slots_wanted")},
    ),
    chart(
        "Slots by owner",
        "What fair share evens out.",
        "none",
        {"{{owner}}": f"sum by (owner) ({OWNERS} * on (job_id) group_left {SLOTS_OF_JOB})"},
        stacked=True,
    ),
    chart(
        "Unfinished jobs",
        "In each state.",
        "none",
        {"{{state}}": total("jobs", "state", ', state!~"succeeded|failed|cancelled"')},
        stacked=True,
    ),
    chart(
        "Wait in the queue",
        "Before the attempts that began in the last six hours.",
        "s",
        {"median": wait(0.5), "95th percentile": wait(0.95)},
    ),
]
EFFICIENCY = [
    chart(
        "Goodput",
        "The share of each job's time with slots that went into steps that were kept.",
        "percentunit",
        {LEGEND: goodput(NAMED)},
    ),
    chart(
        "Time waiting for clips",
        "Of each job's worst rank.",
        "percentunit",
        {LEGEND: f"max by ({NAMED}) ({rate('rank_data_wait_seconds_total', f'{NAMED}, rank')})"},
    ),
    chart(
        "GPU utilisation",
        "The mean over each job's GPUs. Empty on the CPU.",
        "percentunit",
        {LEGEND: f"avg by ({NAMED}) ({series('rank_gpu_utilization_ratio')})"},
    ),
]
API = [
    chart(
        "Calls",
        "Of each method. `Report` is the workers' events and heartbeats.",
        "reqps",
        {"{{method}}": rate("rpcs_total", "method")},
    ),
    chart(
        "Errors",
        "Calls that did not end with OK. Most codes are the caller's mistake.",
        "reqps",
        {"{{method}} {{code}}": rate("rpcs_total", "method, code", ', code!="OK"')},
    ),
    chart(
        "Latency",
        "The 99th percentile of each method that is not a stream.",
        "s",
        {
            "{{method}}": "histogram_quantile(0.99, "
            f"{rate('rpc_duration_seconds_bucket', 'method, le')})"
        },
    ),
]

CLUSTER_DASHBOARD: Json = dashboard(
    "vtrain-cluster",
    "vtrain cluster",
    [variable("scrape_job", "Coordinator", "vtrain_slots", "job", many=True)],
    {
        "Overview": [OVERVIEW, [JOBS]],
        "Slots and queue": [QUEUE],
        "Efficiency": [EFFICIENCY],
        "API": [API],
    },
)
