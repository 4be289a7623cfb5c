#!/usr/bin/env python3
"""One step of PyTorch's DistributedDataParallel, on data that differs by rank, under torchrun."""
import os
import socket

import torch
import torch.distributed

torch.distributed.init_process_group("gloo")
rank = torch.distributed.get_rank()
layer = torch.nn.Linear(1, 1, bias=False)
model = torch.nn.parallel.DistributedDataParallel(layer)
model(torch.tensor([[1.0 + 2 * rank]])).sum().backward()
print(socket.gethostname(), "jailed", os.environ.get("SJAIL"), "gradient", layer.weight.grad.item())
torch.distributed.destroy_process_group()
