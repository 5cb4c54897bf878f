"""vtctl as a person uses it: each verb, contexts with TLS, a terminal and a shell."""

import json
import os
import pty
import select
import signal
import subprocess

import pytest
import yaml

ENDLESS = ("train.steps=1000000", "eval.every=0", "checkpoint.every=0")


class Terminal:
    """A program whose three streams are a pseudo-terminal."""

    def __init__(self, workspace, program, *arguments, **environment):
        self.workspace = workspace
        self.shown = b""
        workspace.environment |= {"TERM": "xterm", "NO_COLOR": ""} | environment
        self.descriptor, inner = pty.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), inner)
        self.process = workspace.start(program, *arguments, start_new_session=True, **streams)
        os.close(inner)

    def type(self, text):
        os.write(self.descriptor, text.encode())

    def read_until(self, text):
        def arrived():
            if select.select([self.descriptor], [], [], 0)[0]:
                self.shown += os.read(self.descriptor, 1 << 16)
            return text.encode() in self.shown

        self.workspace.wait_until(arrived)
        return self.shown.decode(errors="replace")


def read_until(stream, text):
    assert any(text in line for line in stream), f"no line has {text!r}"


@pytest.fixture
def vtctl(workspace, server):
    """Runs a command line against the server, and returns what it prints."""
    workspace.environment |= {"VT_SERVER": server.address, "LOGNAME": "ada"}
    return lambda line: workspace.vtctl(*line.split()).stdout


def test_a_job_from_init_to_delete(workspace, server, vtctl):
    vtctl("init autoencoder new.yaml")
    spec = "new.yaml --set output=run --set train.steps=6 --set optimizer.warmup_steps=0"
    spec += " --set data.clip.height=16 --set data.clip.width=16 --set data.clip.frames=5"
    assert yaml.safe_load(vtctl(f"submit {spec} --dry-run"))["optimizer"]["beta1"] == 0.9
    assert vtctl("list --format json") == '{"jobs":[],"next_page_token":""}\n'
    job = vtctl(f"submit {spec} --request-id once").strip()
    assert vtctl(f"submit {spec} --request-id once").strip() == job

    followed = vtctl("logs my-auto -f")
    log = (workspace.folder / "run/logs/attempt-1-rank-0.log").read_text()
    assert followed == log != ""
    assert vtctl("logs my-auto --tail 1 --rank 0 --attempt 1") == log.splitlines(True)[-1]
    assert "Owner       ada\n" in vtctl(f"get {job[4:9]}")
    assert job in vtctl("list --mine --state succeeded --name my-* --limit 1")
    assert job not in vtctl("list --owner bo")
    assert "ada (admin)" in vtctl("cluster")
    later = vtctl(f"watch {job} --format json --after 3").splitlines()
    assert list(map(json.loads, later)) == server.events(job)[3:]
    step, loss = vtctl(f"metrics {job} loss --from 2 --to 2").split()[2:]
    assert (step, float(loss)) == ("2", pytest.approx(workspace.losses()[1], rel=1e-4))

    checkpoint = vtctl(f"checkpoints {job}").split()[-1]
    assert vtctl(f"download {job} {checkpoint}") == f"{workspace.folder}/step-00000006\n"
    assert "final/config.json" in vtctl(f"files {job} final")
    vtctl(f"download {job} final copy/")
    assert workspace.weights("copy") == workspace.weights()
    assert "already exists" in workspace.vtctl("download", job, "final", "copy", code=1).stderr

    vtctl(f"delete {job}")
    assert job not in vtctl("list")
    assert workspace.weights()


def test_run_follows_its_job_through_a_pause_a_preemption_and_a_crash(workspace, server, vtctl):
    run = workspace.start("vtctl", "--server", server.address, "run", *workspace.job(*ENDLESS))
    workspace.wait_until(workspace.losses)
    assert "COMPUTE/STEP" in vtctl("get run")
    vtctl("pause run")
    read_until(run.stderr, "Paused until")
    vtctl("resume run")
    read_until(run.stderr, "Resuming from step")

    other = server.submit(*ENDLESS, "output=other")
    assert vtctl("priority run -5").endswith("has priority -5\n")
    read_until(run.stderr, "Queued again: ")
    read_until(run.stderr, "Waiting: ")
    assert "\nWaiting " in vtctl("get run")
    vtctl(f"cancel {other}")
    read_until(run.stderr, "Resuming from step")

    workspace.worker(1).kill()
    read_until(run.stderr, "killed by signal 9")
    read_until(run.stderr, "Resuming from step")
    run.send_signal(signal.SIGINT)
    workspace.finish(run, code=130)


def test_run_stays_on_this_machine_and_takes_a_range_of_workers(workspace, vtctl):
    errors = workspace.train("resources.min_workers=1", "train.steps=1").stderr
    assert errors.startswith("Running on this machine")
    assert json.loads(vtctl("list --format json"))["jobs"] == []
    assert "only together with" in workspace.vtctl("run", "job.yaml", "--tls", code=1).stderr


def test_a_terminal_gets_a_curve_colour_and_completion(workspace, server, vtctl):
    server.submit(*ENDLESS, "name=my-vae")
    odd = server.submit("output=odd", "name=$(touch ran)")
    watch = Terminal(workspace, "vtctl", "watch", "my-vae")
    watch.read_until("┤")
    server.kill()
    watch.read_until("Lost the server")
    server.start()
    assert "clips/s" in watch.read_until("Reconnected")
    assert "\x1b[36mrunning\x1b[0m" in Terminal(workspace, "vtctl", "list").read_until("my-vae")
    assert "\x1b" not in Terminal(workspace, "vtctl", "list", NO_COLOR="1").read_until("my-vae")

    path = f"{workspace.programs}:{os.environ['PATH']}"
    bash = Terminal(workspace, "/bin/bash", "--norc", PATH=path, HISTFILE="", INPUTRC=os.devnull)
    bash.type("source <(vtctl completion bash)\n")
    for typed, completed in [
        ("vtctl wat\tmy\t", "vtctl watch my-vae"),
        (f"vtctl --server {server.address} list --sta\tqu\t", "list --state queued"),
        ("vtctl list --format=j\t", "--format=json"),
        ("vtctl submit jo\t", "submit job.yaml"),
        ("vtctl get \t\t", odd),
    ]:
        bash.type(typed)
        bash.read_until(completed)
        bash.type("\x15")  # Ctrl-U empties the line.
    bash.type("exit 0\n")
    workspace.finish(bash.process)
    assert not (workspace.folder / "ran").exists()


def test_a_context_holds_tls_and_a_token_and_each_mistake_is_named(
    workspace, start_server, certificate
):
    adding = workspace.start("vt-server", "token", "add", "ada", "--tokens=tokens")
    token = workspace.finish(adding).stdout
    authority = f"{certificate}/cert.pem"
    tls = (f"--tls-cert={authority}", f"--tls-key={certificate}/key.pem")
    server = start_server(*tls, "--tokens=tokens", "--root=.")
    (workspace.folder / "wrong").write_text("vt_wrong")
    for flags, message in [
        ([], "try --tls or --ca-file"),
        (["--tls"], "is not trusted by this system"),
        (["--ca-file", authority], "wants a token"),
        (["--ca-file", authority, "--token-file=wrong"], "refused the token"),
    ]:
        assert message in server.vtctl("list", *flags, code=1).stderr
    by_name = server.address.replace("127.0.0.1", "localhost")
    errors = workspace.vtctl("list", "--server", by_name, "--ca-file", authority, code=1).stderr
    assert "is for another host name" in errors

    add = ["context", "add", "no", "--server", server.address, "--ca-file", authority]
    adding = workspace.start("vtctl", *add, "--token-stdin", stdin=subprocess.PIPE)
    assert adding.communicate(token) == ("Context no is added, and current\n", "")
    config = workspace.folder / "config/vtrain/config.yaml"
    assert config.stat().st_mode & 0o777 == 0o600
    assert yaml.safe_load(config.read_text())["contexts"]["no"]["token"] == token.strip()
    assert "ada (user)" in workspace.vtctl("cluster").stdout
    for form in ("text", "json"):
        assert token.strip() not in workspace.vtctl("context", "list", "--format", form).stdout

    workspace.vtctl("context", "remove", "no")
    workspace.environment |= {"VT_TLS": "1", "VT_TOKEN": token.strip()}
    workspace.environment["GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"] = authority  # As the system's.
    assert "ada (user)" in server.vtctl("cluster").stdout
