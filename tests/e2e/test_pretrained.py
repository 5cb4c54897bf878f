"""Starting from weights that diffusers saved, in a folder or on a mock of the hub."""

import hashlib
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from diffusers import AutoencoderKLWan
from huggingface_hub import try_to_load_from_cache
from safetensors.torch import load_file, save_file

WEIGHTS = "diffusion_pytorch_model.safetensors"
# A rate this small leaves every weight as it was loaded.
BARELY_TRAIN = ("train.steps=1", "optimizer.lr=1e-20", "autoencoder.model.config={}")
BARELY_TRAIN += ("autoencoder.latent_clips=0",)  # And this, the config.


@pytest.fixture
def model():
    torch.manual_seed(0)
    return AutoencoderKLWan(base_dim=4, num_res_blocks=1)


def assert_run_holds(workspace, model, run="run"):
    trained = AutoencoderKLWan.from_pretrained(workspace.folder / run / "final")
    torch.testing.assert_close(trained.state_dict(), model.float().state_dict(), rtol=0, atol=1e-12)
    assert trained.config.latents_std == model.config.latents_std


def test_sharded_bfloat16_weights_load_and_are_not_needed_to_resume(workspace, model):
    model.bfloat16().save_pretrained(workspace.folder / "vae", max_shard_size="100KB")
    assert not (workspace.folder / "vae" / WEIGHTS).exists()
    workspace.train(*BARELY_TRAIN, "autoencoder.model.from=vae")
    shutil.rmtree(workspace.folder / "vae")
    workspace.train(*BARELY_TRAIN, "autoencoder.model.from=vae", "train.steps=2")
    assert_run_holds(workspace, model)


def test_loading_is_strict_but_for_what_the_spec_lists(workspace, model):
    model.save_pretrained(workspace.folder / "vae")
    tensors = load_file(workspace.folder / "vae" / WEIGHTS)
    del tensors["decoder.conv_out.bias"]
    save_file({name: tensor.clone() for name, tensor in tensors.items()}, workspace.folder / "new")
    (workspace.folder / "new").replace(workspace.folder / "vae" / WEIGHTS)
    job = (*BARELY_TRAIN, "autoencoder.model.from=vae")
    [line] = workspace.train(*job, code=1).stderr.splitlines()
    assert line.endswith("do not match the model: 1 missing (decoder.conv_out.bias)")
    wider = workspace.train(*job, "autoencoder.model.config.base_dim=8", code=1)
    assert "of the wrong shape (decoder.conv_in.bias is [16], not [32]" in wider.stderr
    workspace.train(*job, "autoencoder.model.allow_missing=[decoder.conv_out.*]")


class Hub(BaseHTTPRequestHandler):
    """Serves owner/repo. Like the real hub, it sends downloads on to another port."""

    def do_HEAD(self):
        self.answer(send_body=False)

    def do_GET(self):
        self.answer(send_body=True)

    def answer(self, send_body):
        path = self.server.root / self.path.removeprefix("/owner/repo/resolve/main/")
        token = self.headers["Authorization"]
        self.server.tokens.add(token)
        if self.server.storage and token != "Bearer secret":
            return self.respond(401, {})
        if not path.is_file():
            return self.respond(404, {})
        body = path.read_bytes()
        if self.server.storage:
            headers = {
                "Location": self.server.storage + self.path,
                "X-Repo-Commit": "c" * 40,
                "X-Linked-Etag": f'"{hashlib.sha256(body).hexdigest()}"',
                "X-Linked-Size": len(body),
            }
            return self.respond(302, headers)
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.starts.append(start)
        headers = {"Content-Range": f"bytes {start}-{len(body) - 1}/{len(body)}"}
        self.respond(206 if start else 200, {**headers, "Content-Length": len(body) - start})
        # The first try at the weights breaks off.
        end = 1000 if path.name == WEIGHTS and not start else None
        return self.wfile.write(body[start:end] if send_body else b"")

    def respond(self, code, headers):
        self.send_response(code)
        for name, text in {"Content-Length": 0, **headers}.items():
            self.send_header(name, str(text))
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def storage(workspace):
    servers = [ThreadingHTTPServer(("127.0.0.1", 0), Hub) for _ in range(2)]
    urls = [f"http://127.0.0.1:{server.server_port}" for server in servers]
    for server, next_url in zip(servers, [urls[1], None], strict=True):
        vars(server).update(
            root=workspace.folder / "hub", storage=next_url, tokens=set(), starts=[]
        )
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
    workspace.environment.update(HF_ENDPOINT=urls[0], HF_HUB_OFFLINE="0", no_proxy="127.0.0.1")
    yield servers[1]
    for server in servers:
        server.shutdown()
        server.server_close()


def test_hub_downloads_resume_and_fill_the_shared_cache(workspace, model, storage):
    model.save_pretrained(workspace.folder / "hub/vae")
    job = (*BARELY_TRAIN, "autoencoder.model.from=hf://owner/repo/vae")
    assert "set HF_TOKEN" in workspace.train(*job, code=1).stderr
    workspace.environment["HF_TOKEN"] = "secret"
    root = workspace.train(*job, "autoencoder.model.from=hf://owner/repo", code=1)
    assert "did you mean hf://owner/repo/vae?" in root.stderr

    workspace.train(*job)
    assert_run_holds(workspace, model)
    assert storage.starts == [0, 0, 1000]
    assert storage.tokens == {None}
    assert try_to_load_from_cache("owner/repo", f"vae/{WEIGHTS}", workspace.folder / "hf/hub")

    shutil.rmtree(workspace.folder / "hub")
    workspace.environment["HF_HUB_OFFLINE"] = "1"
    workspace.train(*job, "output=offline")
    assert_run_holds(workspace, model, "offline")
