"""A small training loop that reports its steps, so that one execution is enough to tune it.

    wattsweep tune --max-slowdown 5% -- python examples/pytorch_loop.py
    wattsweep tune --gpus 0-7 -- torchrun --nproc-per-node 8 examples/pytorch_loop.py

A loop that you cannot edit is tuned by what it prints:

    wattsweep tune --step-pattern '^step ' -- python examples/pytorch_loop.py --log-every 1

It teaches a network to copy a fixed random one, so it needs no data. It runs on the CPU too.
If wattsweep is not installed in the job's environment, copy wattsweep_workloads/step.py next to
this file, under the name wattsweep.py.
"""

import argparse
import itertools
import os

import torch
from torch import distributed, nn

import wattsweep


def network(width):
    return nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))


def train(options, device, rank):
    torch.manual_seed(0)
    teacher = network(options.width).to(device)
    model = network(options.width).to(device)
    if distributed.is_initialized():
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4)
    torch.manual_seed(1 + rank)  # the same networks on every rank, but other batches

    for step in itertools.islice(itertools.count(1), options.steps):
        inputs = torch.randn(options.batch, options.width, device=device)
        with torch.no_grad():
            targets = teacher(inputs)
        loss = nn.functional.mse_loss(model(inputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

        # CUDA calls only queue work. Wait for it, or the step is reported before it is done.
        if device.type == "cuda":
            torch.cuda.synchronize()
        wattsweep.step()  # call it on every rank: only rank 0 counts

        if rank == 0 and step % options.log_every == 0:
            print(f"step {step} loss {loss.item():.5f}")


def main():
    has_gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--steps", type=int, help="default: until it is stopped")
    parser.add_argument("--width", type=int, default=4096 if has_gpu else 256)
    parser.add_argument("--batch", type=int, default=4096 if has_gpu else 256)
    parser.add_argument("--log-every", type=int, default=100)
    options = parser.parse_args()

    device = torch.device("cpu")
    if has_gpu:
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    if "WORLD_SIZE" not in os.environ:
        train(options, device, rank=0)
        return
    distributed.init_process_group("nccl" if has_gpu else "gloo")
    try:
        train(options, device, distributed.get_rank())
    finally:
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
