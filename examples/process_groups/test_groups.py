"""Needs torch, and no GPU. The second test leaves its group behind."""

import torch
import torch.distributed as dist


def join():
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)


def test_barrier():
    join()
    dist.barrier()
    dist.destroy_process_group()


def test_all_reduce():
    join()
    total = torch.ones(1)
    dist.all_reduce(total)
    assert total.item() == 1
