"""The training loop: run epochs, keep the best weights, stop when every bound holds."""

import copy
import time
from collections.abc import Callable, Iterable, Iterator
from numbers import Integral
from operator import length_hint
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from jointinf.runtime.progress import progress_bar

from .constraints import Constraints, as_tuple
from .gradient import EPS, update
from .history import Epoch, History, best_of
from .measure import Loss, Satisfaction, satisfaction
from .running import batches, mode

FEW_BATCHES = 100
"""In a shorter epoch one step weighs so much that a running count says little about the final weights."""


def fit(
    net: nn.Module,
    loader: Iterable[Any],
    constraints: Constraints,
    *,
    epochs: int,
    loss: Loss | None = None,
    optimizer: Optimizer | None = None,
    eps: float = EPS,
    recount: bool | None = None,
    restore_best: bool = True,
    on_epoch: Callable[[Epoch], object] | None = None,
    progress: bool | None = None,
) -> History:
    """Train the net in place, by pushing only the outputs that break a bound.

    With no loss, training stops once every bound holds, as no gradient is left. With a loss it goes on.
    On Ctrl-C or an error the net keeps usable weights, and a note on the exception says which.

    Args:
        net: The network. Batches are moved to its device, and its mode is put back afterwards.
        loader: Yields `(inputs, targets)`, or inputs alone if nothing needs targets, once for each epoch.
        constraints: One constraint or a list.
        epochs: The most passes over the loader.
        loss: A function of `(outputs, targets)`. Each direction is then added to its gradient, scaled by
            `1.5 * max(eps, norm of that sample's loss gradient at the outputs)`. With no loss the scale is 1.
        optimizer: Any torch optimiser over the net's parameters. The default is Adam at 1e-3.
        eps: See `loss`.
        recount: True measures each epoch's final weights, in a forward pass of its own. False uses the
            count gathered during the epoch, which is free. None recounts epochs of under 100 batches.
            An epoch in which every bound held is always recounted.
        restore_best: Leave the net with the weights of `history.best`. False keeps the last epoch's.
        on_epoch: Called with each finished `Epoch`, to step a scheduler, validate or log.
        progress: Whether to show a bar. None shows one in a terminal or notebook.

    Returns:
        The epochs that ran.

    Example:
        `history = fit(net, loader, ClassBounds(0.85, 0.05), epochs=10)`
    """
    rules = as_tuple(constraints)
    _check_arguments(net, loader, epochs, optimizer)
    if optimizer is None:
        optimizer = torch.optim.Adam(net.parameters(), lr=1e-3)

    def run_epoch(number: int, bar: Any) -> Epoch:
        start, seen, steps = time.perf_counter(), Satisfaction(), 0
        with mode(net, training=True):
            for inputs, targets in batches(net, loader):
                seen += update(net, inputs, targets, rules, optimizer, loss, eps)
                steps += 1
                bar.update()
        if not _is_finite(net):
            raise ValueError("The net's weights became NaN or infinite. Lower the learning rate.")
        recounted = seen.all_hold or (steps < FEW_BATCHES if recount is None else recount)
        if recounted:
            seen = satisfaction(net, loader, rules, loss=loss)
        return Epoch(number, seen.ratio, seen.sample_ratio, seen.loss, recounted, time.perf_counter() - start)

    done: list[Epoch] = []
    kept_number, kept = 0, _snapshot(net)
    try:
        with progress_bar(epochs * length_hint(loader), progress, "batch") as bar:
            for number in range(1, epochs + 1):
                epoch = run_epoch(number, bar)
                done.append(epoch)
                if not restore_best or best_of([done[kept_number - 1], epoch]) is epoch:
                    kept_number, kept = number, _snapshot(net)
                bar.set_postfix_str(f"epoch {number}: {epoch.ratio:.2%} of bounds hold", refresh=False)
                if on_epoch is not None:
                    on_epoch(epoch)
                if loss is None and epoch.ratio == 1:
                    break
    except BaseException as error:
        # A first epoch can be hours of work: Ctrl-C keeps it. After an error its weights are suspect.
        if kept_number == 0 and isinstance(error, KeyboardInterrupt) and _is_finite(net):
            error.add_note("fit stopped in epoch 1. The net keeps the weights that it had reached.")
        else:
            net.load_state_dict(kept)
            which = f"the weights of epoch {kept_number}" if kept_number else "its starting weights"
            error.add_note(f"fit stopped with {len(done)} of {epochs} epochs done. The net has {which}.")
        raise
    net.load_state_dict(kept)
    return History(tuple(done))


def _check_arguments(net: nn.Module, loader: Iterable[Any], epochs: int, optimizer: Optimizer | None) -> None:
    if not isinstance(epochs, Integral) or epochs < 1:
        raise ValueError(f"epochs is {epochs!r}. Use a whole number, 1 or more.")
    if isinstance(loader, Iterator):
        raise TypeError("The loader is an iterator, which would be empty after one pass. Pass a DataLoader or a list.")
    if optimizer is None:
        return
    if not isinstance(optimizer, Optimizer):
        raise TypeError("optimizer must be an instance, such as torch.optim.SGD(net.parameters(), lr=0.01).")
    stepped = {weight for group in optimizer.param_groups for weight in group["params"]}
    if stepped.isdisjoint(net.parameters()):
        raise ValueError("The optimizer holds none of this net's weights. Build it from net.parameters().")


def _snapshot(net: nn.Module) -> dict[str, Any]:
    return copy.deepcopy(net.state_dict())


def _is_finite(net: nn.Module) -> bool:
    return all(weight.isfinite().all() for weight in net.parameters())
