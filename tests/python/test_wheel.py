"""What the installed wheel offers to a user's own project."""

import importlib.metadata
import re
import subprocess
import sys
from pathlib import Path

import vtrain
from vtrain.v1 import job_service_pb2 as api


def test_the_tests_run_on_the_wheel():
    installed = importlib.metadata.distribution("vtrain").locate_file("vtrain/__init__.py")
    assert Path(vtrain.__file__) == installed


def test_the_messages_do_not_ask_for_the_protobuf_that_built_them():
    assert "runtime_version" not in Path(api.__file__).read_text()


def test_the_client_covers_the_api():
    source = "".join(path.read_text() for path in Path(vtrain.__file__).parent.glob("*.py"))
    methods = api.DESCRIPTOR.services_by_name["JobService"].methods_by_name
    assert set(re.findall(r"(\w+)Request\(", source)) == set(methods)


def test_a_type_checker_sees_into_the_messages():
    program = "import vtrain\nfor e in vtrain.Client().watch('a'): reveal_type(e.step.loss)"
    command = [sys.executable, "-m", "mypy", "--strict", "--cache-dir=/dev/null", "-c", program]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout
    assert re.search(r'Revealed type is "(builtins\.)?float"', result.stdout)
