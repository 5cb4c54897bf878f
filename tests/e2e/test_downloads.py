"""Progress, sharing and refusals of downloads, from a mock of the hub."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from diffusers import AutoencoderKLWan
from safetensors.torch import save

SOURCE = "hf://owner/repo/big.safetensors"
JOB = ("train.steps=1", "autoencoder.latent_clips=0", f"autoencoder.model.from={SOURCE}")
LINE = "downloading owner/repo/big.safetensors: "


class Hub(BaseHTTPRequestHandler):
    """Serves the server's `body` as SOURCE, at most `piece` bytes for each request."""

    def do_HEAD(self):
        if self.server.refusal:
            self.respond(self.server.refusal[0], {"X-Error-Code": self.server.refusal[1]})
        elif not self.path.endswith("/big.safetensors"):
            self.respond(404, {"X-Error-Code": "EntryNotFound"})
        else:
            body = self.server.body
            headers = {"X-Repo-Commit": "c" * 40, "ETag": hashlib.sha1(body).hexdigest()}
            self.respond(200, headers | {"Content-Length": len(body)})

    def do_GET(self):
        start, size = int(self.headers.get("Range", "bytes=0-")[6:-1]), len(self.server.body)
        self.server.starts.append(start)
        self.server.open.wait()
        if not self.server.piece:
            return self.respond(403, {})
        headers = {"Content-Range": f"bytes {start}-{size - 1}/{size}"}
        self.respond(206 if start else 200, headers | {"Content-Length": size - start})
        return self.wfile.write(self.server.body[start : start + self.server.piece])

    def respond(self, code, headers):
        self.send_response(code)
        for name, text in ({"Content-Length": 0} | headers).items():
            self.send_header(name, str(text))
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(workspace):
    tensors = AutoencoderKLWan(base_dim=4, num_res_blocks=1).state_dict()
    tensors = {f"model.{name}": tensor for name, tensor in tensors.items()}
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    body = save(tensors | {"optimizer.state": torch.zeros(5_000_000)})
    vars(server).update(body=body, piece=len(body), starts=[], refusal=None, open=threading.Event())
    server.open.set()
    threading.Thread(target=server.serve_forever, args=[0.05]).start()
    endpoint = f"http://127.0.0.1:{server.server_port}"
    workspace.environment.update(HF_ENDPOINT=endpoint, HF_HUB_OFFLINE="0", no_proxy="127.0.0.1")
    yield server
    server.open.set()
    server.shutdown()
    server.server_close()


def reconstruct(workspace, code=0):
    (workspace.folder / "vae.json").write_text('{"base_dim": 4, "num_res_blocks": 1}')
    video = next((workspace.folder / "clips").glob("*.mp4"))
    options = ["--architecture=wan", "--config=vae.json", "--frames=1"]
    return workspace.vtctl("reconstruct", SOURCE, video, *options, code=code).stderr


def test_one_rank_downloads_while_the_other_waits(workspace, hub):
    hub.open.clear()
    with (workspace.folder / "shown").open("w") as shown:
        process = workspace.start("vtctl", "run", *workspace.job(*JOB), stdout=shown, stderr=shown)
    text = (workspace.folder / "shown").read_text
    workspace.wait_until(lambda: f"{LINE}waiting for another process" in text())
    hub.open.set()
    workspace.finish(process)
    size = round(len(hub.body) / 1e6)
    assert f"{LINE}0 of {size} MB\n" in text()
    assert text().count(f"{LINE}{size} of {size} MB, ") == 1
    assert hub.starts == [0]


def test_a_local_command_shows_a_download_that_often_breaks_off(workspace, hub):
    hub.piece = 3_000_000
    lines = reconstruct(workspace).splitlines()
    assert lines[0].startswith(f"{LINE}0 of ")
    assert lines[-1].endswith(" MB/s")
    assert hub.starts == list(range(0, len(hub.body), hub.piece))
    assert reconstruct(workspace) == ""


def test_refusals_name_the_cause_and_the_remedy(workspace, hub):
    terms = (
        f"accept its terms at {workspace.environment['HF_ENDPOINT']}/owner/repo, and set HF_TOKEN"
    )
    for token, hub.refusal, message in [
        ("", (401, "GatedRepo"), f"owner/repo is gated; {terms}"),
        ("hf_secret", (403, "GatedRepo"), f"is gated, and the token has no access to it; {terms}"),
        ("", (401, "RepoNotFound"), "no repository owner/repo, or it is private; check the name"),
        ("hf_secret", (404, "RepoNotFound"), "the token in HF_TOKEN or the saved login may read"),
        ("hf_secret", (404, "RevisionNotFound"), "owner/repo has no revision main"),
        ("hf_secret", (401, ""), "HTTP 401 for owner/repo; check the name, and that the token"),
    ]:
        workspace.environment["HF_TOKEN"] = token
        [line] = reconstruct(workspace, code=1).splitlines()
        assert message in line
        assert "hf_secret" not in line
    hub.refusal, hub.piece = None, 0
    assert "HTTP 403; set HF_TOKEN" in reconstruct(workspace, code=1)
    assert hub.starts == [0]
