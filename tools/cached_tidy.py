"""Runs clang-tidy on a build's sources, skipping those that passed before with the same content."""

import argparse
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Unit:
    source: Path
    command: str
    directory: Path

    def own_files(self) -> list[Path]:
        """The source and the headers of this checkout that it includes, generated ones too."""
        arguments = shlex.split(self.command)
        # Without the system's headers to find, this takes milliseconds.
        folders = [argument for argument in arguments if argument.startswith(("-I", "-D"))]
        scan = [arguments[0], "--no-default-config", "-nostdinc", "-M", "-MG", *folders]
        rule = subprocess.check_output([*scan, self.source], cwd=self.directory, text=True)
        paths = [self.directory / name for name in shlex.split(rule.replace("\\\n", " "))[1:]]
        own = [path for path in paths if path.is_file()]
        if any(path.name.endswith(".pb.h") for path in paths):
            own += sorted((ROOT / "proto").rglob("*.proto"))
        return own

    def key(self) -> str:
        # The command names the environment, which pins the versions of the tools and libraries.
        digest = hashlib.sha256(self.command.replace(str(ROOT), "").encode())
        for path in [ROOT / ".clang-tidy", *self.own_files()]:
            digest.update(content_hash(path))
        return digest.hexdigest()


@cache
def content_hash(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def passes(unit: Unit, build: Path, passed: Path) -> bool:
    stamp = passed / unit.key()
    if stamp.exists():
        return True
    command = ["clang-tidy", "--quiet", "-p", str(build), str(unit.source)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder with compile_commands.json")
    parser.add_argument("sources", type=Path, nargs="*", help="by default, all")
    parser.add_argument("--cache", type=Path, required=True)
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    entries = json.loads((options.build / "compile_commands.json").read_text())
    units = [Unit(Path(e["file"]), e["command"], Path(e["directory"])) for e in entries]
    units = [unit for unit in units if not unit.source.name.endswith(".pb.cc")]
    if options.sources:
        wanted = {source.resolve() for source in options.sources}
        units = [unit for unit in units if unit.source.resolve() in wanted]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(partial(passes, build=options.build, passed=options.cache), units))
    print(f"clang-tidy: {sum(results)} of {len(results)} files pass")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
