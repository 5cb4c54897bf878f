"""The command vtrain-wandb."""

import argparse
import importlib.util
import os
import re
import sys

import vtrain


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="vtrain-wandb",
        description="Forwards a job's metrics and samples to Weights & Biases until the job ends. "
        "Exits 0 only if the job succeeded.",
    )
    parser.add_argument("--version", action="version", version=vtrain.__version__)
    parser.add_argument("job", help="an id, a name, or the start of either")
    parser.add_argument("--server", metavar="HOST:PORT", help="default: as for vtctl")
    parser.add_argument("--context", metavar="NAME", help="one of vtctl's contexts")
    parser.add_argument("--project", help="default: $WANDB_PROJECT, or vtrain")
    parser.add_argument("--entity", help="the W&B user or team; default: as for wandb")
    arguments = parser.parse_args()
    if importlib.util.find_spec("wandb") is None:
        return _fail("wandb is not installed; install vtrain with its extra, [wandb]")
    try:
        _forward(arguments)
    except vtrain.Error as error:
        return _fail(str(error))
    except KeyboardInterrupt:
        return 130
    return 0


def _forward(arguments: argparse.Namespace) -> None:
    import wandb

    from vtrain.wandb import forward

    with vtrain.Client(arguments.server, context=arguments.context) as client:
        job = client.get(arguments.job)
        try:
            run = wandb.init(
                project=arguments.project or os.getenv("WANDB_PROJECT") or "vtrain",
                entity=arguments.entity,
                id=os.getenv("WANDB_RUN_ID") or job.id,
                name=os.getenv("WANDB_NAME") or job.spec.name,
                resume="allow",
                # This machine and this folder are not where the job runs.
                settings=wandb.Settings(
                    x_disable_stats=True, x_disable_meta=True, disable_git=True
                ),
            )
        except wandb.Error as error:
            raise vtrain.Error(f"W&B: {error}") from None
        exit_code = 1
        try:
            client.wait(forward(client, job, run))
            exit_code = 0
        finally:
            run.finish(exit_code)


def _fail(message: str) -> int:
    # A job's message must not steer the terminal.
    print("vtrain-wandb:", re.sub(r"[\0-\t\v-\x1f\x7f-\x9f]", "?", message), file=sys.stderr)
    return 1
