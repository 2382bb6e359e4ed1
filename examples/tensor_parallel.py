"""A two-layer perceptron, sharded over several GPUs: by columns, then by rows.

    torchrun --standalone --nproc-per-node 2 examples/tensor_parallel.py

Each rank computes some of the hidden features, and then their share of the output, so each pass
needs one all-reduce. The outputs and gradients are compared with those of the whole model.
"""

import argparse
import os
from typing import Any

import tcmm.torch
import torch
import torch.distributed as dist
from torch import Tensor, nn


def summed_over_ranks(x: Tensor) -> Tensor:
    total = x.clone(memory_format=torch.contiguous_format)
    dist.all_reduce(total)
    return total


class Share(torch.autograd.Function):
    """Every rank reads the same tensor, so its gradient is the sum of theirs."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        return x

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Tensor:
        return summed_over_ranks(*grads)


class Sum(torch.autograd.Function):
    """Every rank holds one term of a sum, so each gets the whole gradient."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        return summed_over_ranks(x)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        return grads


def shard(x: Tensor, dim: int) -> Tensor:
    return x.detach().tensor_split(dist.get_world_size(), dim)[dist.get_rank()].clone()


class ColumnSharded(nn.Module):
    """This rank's output features of a layer, with GELU fused in."""

    def __init__(self, whole: nn.Linear) -> None:
        super().__init__()
        self.weight = nn.Parameter(shard(whole.weight, 0))
        self.bias = nn.Parameter(shard(whole.bias, 0))

    def forward(self, x: Tensor) -> Tensor:
        return tcmm.torch.matmul(Share.apply(x), self.weight.t(), bias=self.bias, activation="gelu")


class RowSharded(nn.Module):
    """This rank's input features of a layer."""

    def __init__(self, whole: nn.Linear) -> None:
        super().__init__()
        self.weight = nn.Parameter(shard(whole.weight, 1))
        self.bias = nn.Parameter(whole.bias.detach().clone())

    def forward(self, x: Tensor) -> Tensor:
        total: Tensor = Sum.apply(tcmm.torch.matmul(x, self.weight.t()))
        return total + self.bias


def compare_with_whole_model(device: torch.device) -> None:
    torch.manual_seed(0)  # every rank starts from the same model and batch
    up, down = nn.Linear(256, 1024, device=device), nn.Linear(1024, 256, device=device)
    columns, rows = ColumnSharded(up), RowSharded(down)
    x = torch.randn(64, 256, device=device, requires_grad=True)
    grad = torch.randn_like(x) / 8

    y = rows(columns(x))
    got = torch.autograd.grad(y, (x, columns.weight, columns.bias, rows.weight), grad)
    whole_y = nn.Sequential(up, nn.GELU(), down).double()(x.double())
    whole = torch.autograd.grad(whole_y, (x, up.weight, up.bias, down.weight), grad.double())

    wanted = (whole[0], shard(whole[1], 0), shard(whole[2], 0), shard(whole[3], 1))
    torch.testing.assert_close([y, *got], [each.float() for each in (whole_y, *wanted)])


def main() -> None:
    parser = argparse.ArgumentParser(description="Shards a perceptron. Start it with torchrun.")
    default = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=("cuda", "cpu"), default=default)
    device = torch.device(parser.parse_args().device)
    if "LOCAL_RANK" not in os.environ:
        parser.error("start it with torchrun")
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)

    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        compare_with_whole_model(device)
        rank = f"rank {dist.get_rank()} of {dist.get_world_size()}"
        print(f"{rank} on {dist.get_backend()}: outputs and gradients match\n", end="")
    finally:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
