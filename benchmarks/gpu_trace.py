"""What `run --gpu trace` costs a PyTorch training loop, beside torch.profiler. It needs a GPU.

    python -m benchmarks.gpu_trace [--rounds 7]

Each way runs in a process of its own, in turns, and times the same steps after a warm-up.
The narrow model is bound by launches, which is the worst case for a tracer.
"""

import argparse
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path
from statistics import median

from benchmarks.timing import time_call
from counterd.collectors import gpu
from counterd.store.reader import read_jobs

WIDTHS = {"wide": 1024, "narrow": 128}
WARM_UP, STEPS = 20, 200


def train(width, profiled):
    import torch

    layer = torch.nn.TransformerEncoderLayer(width, 8, 4 * width, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 6).cuda()
    optimiser = torch.optim.AdamW(model.parameters())
    batch, target = torch.randn(2, 32, 256, width, device="cuda")

    def run(steps):
        for _ in range(steps):
            optimiser.zero_grad()
            with torch.autocast("cuda", torch.bfloat16):
                loss = torch.nn.functional.mse_loss(model(batch), target)
            loss.backward()
            optimiser.step()
        torch.cuda.synchronize()

    only_cuda = [torch.profiler.ProfilerActivity.CUDA]  # its cheapest setting
    with torch.profiler.profile(activities=only_cuda) if profiled else nullcontext():
        run(WARM_UP)
        print(time_call(run, STEPS))


def compare(name, width, rounds, job):
    plain = [sys.executable, "-m", "benchmarks.gpu_trace", "--train", str(width)]
    recorder = [sys.executable, "-m", "counterd", "run", "-q", "--force", "-o", job]
    ways = {
        "plain": plain,
        "counterd": [*recorder, "--gpu", "trace", "--", *plain],
        "torch.profiler": [*plain, "--profiled"],
    }
    times = {way: [] for way in ways}
    for _ in range(rounds):
        for way, command in ways.items():
            times[way].append(float(subprocess.check_output(command).split()[-1]))
    ((launches,),) = read_jobs(job)[0].query("SELECT count(*) FROM gpu_launches WHERE job = ?1")
    assert launches > STEPS, "nothing was traced; see `counterd classify`"
    ours, theirs = (median(times[way]) / median(times["plain"]) - 1 for way in list(ways)[1:])
    print(f"{name}: {launches:,} launches, {ours:+.1%} (target 3%; torch.profiler {theirs:+.1%})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--train", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--profiled", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not (gpu.present() and find_spec("torch")):
        sys.exit("not measured: this needs an NVIDIA GPU and PyTorch")
    if options.train:
        train(options.train, options.profiled)
        return
    with tempfile.TemporaryDirectory() as folder:
        for name, width in WIDTHS.items():
            compare(name, width, options.rounds, Path(folder, "job.db"))


if __name__ == "__main__":
    main()
