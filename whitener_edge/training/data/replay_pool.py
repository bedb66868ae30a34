"""Reusing each example several times, since a GPU trains faster than its host can draw examples."""

from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor


def echoed(
    batches: Iterable[Sequence[Tensor]],
    times: int,
    pool_bytes: int,
    device: torch.device,
    seed: int,
) -> Iterator[Sequence[Tensor]]:
    """For each batch, one that is `times` as large, drawn from the latest examples that fit.

    The networks here are far too small to memorise a pool of thousands.
    """
    generator = torch.Generator(device).manual_seed(seed)
    pools: list[Tensor] = []
    for number, batch in enumerate(batches):
        count = len(batch[0])
        if not pools:
            slots = max(1, pool_bytes // sum(part.nbytes for part in batch))
            pools = [part.new_empty((slots, *part.shape), device=device) for part in batch]
        for pool, part in zip(pools, batch, strict=True):
            pool[number % slots].copy_(part, non_blocking=True)
        filled = count * min(number + 1, slots)
        chosen = torch.randint(filled, (times * count,), generator=generator, device=device)
        yield [pool.flatten(0, 1).index_select(0, chosen) for pool in pools]
