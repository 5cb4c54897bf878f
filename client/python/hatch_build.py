"""Generates the package vtrain.v1 from the .proto files whenever a wheel is built."""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# protoc makes a module refuse any runtime older than itself, and ML stacks pin old ones. Without
# that check, the module is a descriptor and calls that have been the same since Protobuf 3.20.
VERSION_CHECK = re.compile(
    r"^from google.protobuf import runtime_version .*\n|^_runtime_version\.\w+\([^)]*\)\n",
    re.MULTILINE,
)


class GenerateMessages(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        protos, source = Path(self.root).parents[1] / "proto", Path(self.root, "src")
        public = sorted(set(protos.glob("vtrain/v1/*.proto")) - set(protos.rglob("worker_*")))
        package = source / "vtrain/v1"
        shutil.rmtree(package, ignore_errors=True)
        options = [f"--proto_path={protos}", f"--python_out={source}", f"--pyi_out={source}"]
        subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *options, *public], check=True)
        for module in package.glob("*.py"):
            module.write_text(VERSION_CHECK.sub("", module.read_text()))
        (package / "__init__.py").touch()
