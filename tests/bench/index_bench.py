"""Measures indexing: a warm manifest of up to a million rows, and files that are not cached."""

import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BENCH = Path(sys.argv[1]).resolve()
PROGRAMS = BENCH.parent.parent / "bin"
ROWS = (100_000, 1_000_000)
COLD_ROWS = 2_000
RUNS = 3
# ext4 allows 65,000 links to a file.
LINKS_TO_A_FILE = 50_000
VIDEOS = [("64x36", 20), ("128x72", 40), ("72x128", 60), ("96x96", 36), ("160x120", 18)]
JOB = """\
output: run
data:
  train: [{{path: {rows}.csv}}]
  bucket_config: {{48px: {{17: [1.0, 8], 33: [0.5, 4]}}, 96px: {{17: [0.7, 4], 33: [0.5, 2]}}}}
autoencoder: {{model: {{architecture: wan}}}}
train: {{steps: 1, micro_batches: 8}}
"""


def make_files(folder: Path, count: int) -> list[str]:
    """Distinct files, a thousand in a folder, that are hard links to a few tiny videos."""
    for number, (size, frames) in enumerate(VIDEOS):
        options = f"-v error -f lavfi -i testsrc2=size={size} -frames:v {frames} {number}.mp4"
        subprocess.run(["ffmpeg", *options.split()], cwd=folder, check=True)
    names = [f"clips/{row // 1000:04}/{row:08}.mp4" for row in range(count)]
    for row, name in enumerate(names):
        if row % 1000 == 0:
            (folder / name).parent.mkdir(parents=True)
        video, generation = row % len(VIDEOS), row // (len(VIDEOS) * LINKS_TO_A_FILE)
        original = f"{folder}/{video}-{generation}.mp4"
        if row % (len(VIDEOS) * LINKS_TO_A_FILE) < len(VIDEOS):
            shutil.copy(folder / f"{video}.mp4", original)
        os.link(original, f"{folder}/{name}")
    return names


def write_job(folder: Path, names: list[str]) -> Path:
    with (folder / f"{len(names)}.csv").open("w") as manifest:
        manifest.write("path,text,num_frames\n")
        for row, name in enumerate(names):
            caption = f"A red fox trots across a snowy field, while the camera pans; take {row:07}."
            manifest.write(f'{name},"{caption}",100\n')
    job = folder / f"{len(names)}.yaml"
    job.write_text(JOB.format(rows=len(names)))
    job.with_suffix(".binpb").write_bytes(subprocess.check_output([BENCH, "spec", job]))
    return job


def measure(job: Path, *command: str | Path) -> tuple[float, float, float, str]:
    """Seconds, CPU seconds, the peak MB of the largest process, and the output."""
    with job.with_suffix(".binpb").open() as spec, tempfile.TemporaryFile("w+") as output:
        start = time.monotonic()
        process = subprocess.Popen(command, stdin=spec, stdout=output, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - start
        output.seek(0)
        text = output.read()
    assert status == 0, (command, text)
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, text


def report(title: str, job: Path, expected: str, *command: str | Path) -> None:
    runs = [measure(job, *command) for _ in range(RUNS)]
    assert all(expected in run[3] for run in runs), runs
    seconds, cpu, megabytes = map(statistics.median, zip(*(run[:3] for run in runs), strict=True))
    print(f"  {title}: {seconds:.2f} s ({cpu:.2f} CPU-s), {megabytes:.0f} MB", flush=True)


def prepare(folder: Path) -> None:
    names = make_files(folder, max(ROWS))
    for rows in (2, COLD_ROWS, *ROWS):
        job = write_job(folder, names[:rows])
    subprocess.run([BENCH, "remember", job], check=True)


def main() -> None:
    with tempfile.TemporaryDirectory(dir=BENCH.parent) as name:
        folder = Path(name)
        os.environ["VT_INDEX_CACHE"] = str(folder / "cache")
        # A child's peak memory starts at its parent's, so this process must stay small.
        preparing = multiprocessing.Process(target=prepare, args=[folder])
        preparing.start()
        preparing.join()
        assert preparing.exitcode == 0
        os.sync()
        index: list[str | Path] = [PROGRAMS / "vt-data", "index"]
        print(f"Medians of {RUNS} runs, at a load of {os.getloadavg()[0]:.1f}\n2 rows, cached")
        report("vt-data index", folder / "2.yaml", "", *index)
        for rows in ROWS:
            print(f"{rows:,} rows, cached")
            job = folder / f"{rows}.yaml"
            check: list[str | Path] = [PROGRAMS / "vtctl", "data", "check", job]
            report("manifest to the plan's summary", job, f"{rows} usable", *check)
            report("manifest to a synced index.json", job, "", *index, "--into", folder)
            load: list[str | Path] = [BENCH, "load", job, folder / "index.json"]
            report("index.json to the first micro-batch", job, str(rows), *load)
        os.environ["VT_INDEX_CACHE"] = str(folder / "empty-cache")
        seconds = measure(folder / f"{COLD_ROWS}.yaml", *index)[0]
        print(f"{COLD_ROWS:,} tiny videos, not cached: {COLD_ROWS / seconds:.0f} files/s")


if __name__ == "__main__":
    main()
