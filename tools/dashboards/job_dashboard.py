"""One job. Queries drop the scrape's own labels, so lines go on when the coordinator moves."""

from grafana import Json, chart, dashboard, stat, variable

JOB = 'job_id="$job_id"'
MEASURES = ".*_seconds|clips_per_second|peak_memory_bytes|(.*/)?skipped"


def now(name: str, by: str = "", where: str = "") -> str:
    return f"max by ({by}) (vtrain_{name}{{{JOB}{where}}})"


def rate(name: str, by: str = "", where: str = "", window: str = "$__rate_interval") -> str:
    return f"sum by ({by}) (rate(vtrain_{name}_total{{{JOB}{where}}}[{window}]))"


def of_each_part(name: str) -> dict[str, str]:
    return {"{{metric}}": now("job_metric", "metric", f', metric=~"(.*/)?{name}"')}


def of_each_rank(name: str) -> dict[str, str]:
    return {"rank {{rank}}": now(f"rank_{name}", "rank")}


def per_step_of_each_rank(name: str) -> dict[str, str]:
    steps = rate("rank_steps", "rank")
    return {"rank {{rank}}": f"{rate(f'rank_{name}_seconds', 'rank')} / ({steps} > 0)"}


GOODPUT = f"{now('job_kept_seconds')} / {now('job_held_seconds_total')}"
STEP_RATE = f"({rate('job_steps')} > 0)"
STEPS_LEFT = f"({now('job_target_steps')} - {now('job_step')})"
SAVING = rate("job_activity_seconds", where=', activity="saving"', window="6h")

OVERVIEW = [
    stat(
        "Job",
        "Its name and owner.",
        "none",
        now("job_info", "job_name, owner"),
        text="{{job_name}} ({{owner}})",
    ),
    stat(
        "Progress",
        "Steps done, of all.",
        "percentunit",
        f"{now('job_step')} / {now('job_target_steps')}",
    ),
    stat(
        "Time left",
        "At the pace of the last 15 minutes.",
        "dtdurations",
        f"{STEPS_LEFT} / ({rate('job_steps', window='15m')} > 0)",
    ),
    stat(
        "Goodput",
        "The share of all the time with slots that went into steps that were kept.",
        "percentunit",
        GOODPUT,
    ),
    stat(
        "Checkpoint age",
        "Time since the last checkpoint was whole.",
        "dtdurations",
        f"time() - {now('job_checkpoint_timestamp_seconds')}",
    ),
    stat("Failures", "Attempts that ended in a crash or a stall.", "none", now("job_failures")),
]
LEARNING = [
    chart(
        "Loss",
        "Of the last step at each scrape. TensorBoard and metrics.jsonl have every step.",
        "none",
        {"loss": now("job_loss")},
        from_zero=False,
    ),
    chart("Gradient norm", "Of each part, before clipping.", "none", of_each_part("grad_norm")),
    chart("Learning rate", "Of each part.", "sci", of_each_part("lr")),
]
TERMS = chart(
    "$term",
    "A term of the loss, or another value that the recipe reports.",
    "none",
    {"{{metric}}": now("job_metric", "metric", ', metric=~"$term"')},
    from_zero=False,
    repeat="term",
)
SCORES = chart(
    "$score",
    "On the held-out videos, at the last evaluation.",
    "none",
    {"{{metric}}": now("job_evaluation", "metric", ', metric=~"$score"')},
    from_zero=False,
    repeat="score",
)
SPEED = [
    chart(
        "Clips a second",
        "Over all workers, with pauses for evaluation and saving included.",
        "short",
        {"clips": rate("job_clips")},
    ),
    chart(
        "A step's time",
        "Mean time in each phase, on rank 0.",
        "s",
        {"{{phase}}": f"{rate('job_phase_seconds', 'phase')} / on () group_left () {STEP_RATE}"},
        stacked=True,
    ),
    chart(
        "Where the time goes",
        "Rank 0's activities, as shares of the time.",
        "percentunit",
        {"{{activity}}": rate("job_activity_seconds", "activity")},
        stacked=True,
    ),
]
RANKS = [
    chart(
        "Computation in a step",
        "Each rank's forward and backward. One line above the others is a straggler.",
        "s",
        per_step_of_each_rank("compute"),
    ),
    chart(
        "Wait for clips in a step",
        "Near zero while decoding keeps ahead.",
        "s",
        per_step_of_each_rank("data_wait"),
    ),
    chart(
        "Peak memory",
        "Rank 0's most so far: tensors on a GPU, or the whole process on the CPU.",
        "bytes",
        {"rank 0": now("job_metric", where=', metric="peak_memory_bytes"')},
    ),
]
GPUS = [
    chart(
        "GPU utilisation",
        "Time in which a kernel ran, which includes NCCL's waits. Empty on the CPU.",
        "percentunit",
        of_each_rank("gpu_utilization_ratio"),
    ),
    chart(
        "GPU memory",
        "In use on the device, with the allocator's cache. Empty on the CPU.",
        "bytes",
        of_each_rank("gpu_memory_used_bytes") | {"capacity": now("rank_gpu_memory_capacity_bytes")},
    ),
    chart(
        "GPU power",
        "A GPU that waits draws less. Empty on the CPU.",
        "watt",
        of_each_rank("gpu_power_watts"),
    ),
    chart(
        "GPU temperature",
        "A hot GPU slows down. Empty on the CPU.",
        "celsius",
        of_each_rank("gpu_temperature_celsius"),
        from_zero=False,
    ),
]
LOSSES = [
    chart(
        "Time lost",
        "Time in steps that were not kept, since the job began, by reason.",
        "s",
        {"{{reason}}": now("job_lost_seconds_total", "reason")},
        stacked=True,
    ),
    chart(
        "Restarts and skipped steps",
        "Since the job began. Overflows are how an fp16 loss scale finds its level.",
        "none",
        {
            "restarts": f"clamp_min({now('job_attempts')} - 1, 0)",
            "rollbacks": now("job_rollbacks_total"),
            "skipped: {{reason}}": now("job_skipped_steps_total", "reason"),
        },
    ),
    chart(
        "Replaced clips",
        "The share of clips that could not be read, and for which others stood in.",
        "percentunit",
        {"replaced": f"{rate('rank_replaced_clips')} / ({rate('job_clips')} > 0)"},
    ),
]
CHECKPOINTS = [
    chart(
        "Unsaved work",
        "The time in steps that a crash would lose now.",
        "s",
        {"unsaved": now("job_unsaved_seconds")},
    ),
    chart(
        "A checkpoint's time",
        "Writing goes on in the background. The stall is how long training waits for it.",
        "s",
        {
            "last write": now("job_checkpoint_seconds"),
            "mean stall, over 6 hours": f"{SAVING} / ({rate('job_checkpoints', window='6h')} > 0)",
        },
    ),
]

JOB_DASHBOARD: Json = dashboard(
    "vtrain-job",
    "vtrain job",
    [
        variable("job_id", "Job", "vtrain_job_info", "job_id"),
        variable(
            "term",
            "Terms",
            f'vtrain_job_metric{{{JOB}, metric!~"(.*/)?(lr|grad_norm)|{MEASURES}"}}',
            "metric",
            many=True,
        ),
        variable("score", "Scores", f"vtrain_job_evaluation{{{JOB}}}", "metric", many=True),
    ],
    {
        "Overview": [OVERVIEW, LEARNING],
        "Terms": [[TERMS]],
        "Scores": [[SCORES]],
        "Speed": [SPEED],
        "Ranks": [RANKS, GPUS],
        "Faults and checkpoints": [LOSSES, CHECKPOINTS],
    },
)
