"""A hand-written loop for torchrun. Every rank draws its own bar, and nothing knows wattsweep."""

import os
import time

import torch
from gpu import OPTIONS, Gpu, should_stop
from torch import distributed
from torch.nn.parallel import DistributedDataParallel
from tqdm import tqdm

distributed.init_process_group("gloo")
gpu = Gpu(int(os.environ["LOCAL_RANK"]))
model = DistributedDataParallel(torch.nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for epoch in range(OPTIONS["epochs"]):
    for batch in tqdm(torch.randn(OPTIONS["batches"], 4, 8), desc=f"Epoch {epoch}"):
        gpu.compute(is_training=True)
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
    stop = torch.tensor(float(should_stop()))
    distributed.all_reduce(stop)
    if stop:
        break
distributed.destroy_process_group()
gpu.log("end", time.monotonic())
