"""Exports a PyTorch module for the `exported` recipe. It needs `torch`, which the rest does not."""

import math
import os
import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch

from vtrain._errors import InvalidError

_CLIP_AXES = {"frames": 2, "height": 3, "width": 4}
_CLIP_INPUTS = ("video", "latents")


class _Outcome(NamedTuple):
    scalars: dict[str, float]
    gradient_norms: dict[str, float]


def export(
    module: torch.nn.Module,
    example: Mapping[str, torch.Tensor],
    path: str | os.PathLike[str],
    *,
    eval_path: str | os.PathLike[str] | None = None,
    dynamic: Collection[str] = ("batch", "frames"),
) -> None:
    """Saves the module in training mode to `path`, and in eval mode to `eval_path`.

    `example` has a tensor for each argument of `forward`. `dynamic` names the sizes that a job may
    choose: any of "batch", "frames", "height" and "width". Each program is run before it is saved,
    and must give the module's scalars and gradients. The module is left as it was.
    """
    shapes = _dynamic_shapes(example, dynamic)
    for training, target in ((True, path), (False, eval_path)):
        if target is None:
            continue
        with _in_mode(module, training), _keeping_autocast():
            expected = _run(module, module, example)
            program = torch.export.export(module, (), _cloned(example), dynamic_shapes=shapes)
            _compare(expected, _run(program.module(), module, example))
        program.example_inputs = None  # They would be saved with it.
        # A running job may be reading the file that this replaces.
        partial = Path(target).with_suffix(".partial.pt2")
        torch.export.save(program, partial)
        partial.replace(target)


def _dynamic_shapes(example: Mapping[str, Any], dynamic: Collection[str]) -> dict[str, Any]:
    if unknown := set(dynamic) - {"batch", *_CLIP_AXES}:
        raise InvalidError(f"dynamic: {min(unknown)!r} is none of batch, frames, height and width")
    shapes: dict[str, Any] = {}
    for name, tensor in example.items():
        if not isinstance(tensor, torch.Tensor):
            raise InvalidError(f"example: {name} must be a tensor, or the export fixes its value")
        axes = {"batch": 0, **(_CLIP_AXES if name in _CLIP_INPUTS else {})}
        free = {size: axis for size, axis in axes.items() if size in dynamic and axis < tensor.ndim}
        for size, axis in free.items():
            if tensor.shape[axis] < 2:
                raise InvalidError(
                    f"example: {name} needs a {size} of 2 or more to keep it dynamic"
                )
        shapes[name] = dict.fromkeys(free.values(), torch.export.Dim.DYNAMIC) or None
    return shapes


@contextmanager
def _in_mode(module: torch.nn.Module, training: bool) -> Iterator[None]:
    before = {inner: inner.training for inner in module.modules()}
    # A module that is in training mode keeps those of its submodules that are not, such as a
    # frozen network's batch norms.
    if not (training and module.training):
        module.train(training)
    try:
        with torch.enable_grad():
            yield
    finally:
        for inner, mode in before.items():
            inner.training = mode


@contextmanager
def _keeping_autocast() -> Iterator[None]:
    """PyTorch only warns when it turns a region off, and the export then records it as off."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", message=".*Disabling autocast")
        try:
            yield
        except UserWarning as warning:
            if "Disabling autocast" not in str(warning):
                raise
            raise InvalidError(
                "an autocast region is off on this machine, so it would train in fp32; export "
                f'where its device is, or name "cpu", which stands for any. PyTorch says: {warning}'
            ) from None


def _cloned(tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {name: tensor.clone() for name, tensor in tensors.items()}


def _run(
    call: torch.nn.Module, module: torch.nn.Module, example: Mapping[str, torch.Tensor]
) -> _Outcome:
    """With the same random numbers each time, and without lasting effect on the buffers."""
    buffers = _cloned(dict(module.named_buffers()))
    try:
        with torch.random.fork_rng():
            torch.manual_seed(0)
            results = call(**_cloned(example))
        if not isinstance(results, Mapping):
            raise InvalidError('forward must return a dict, such as {"loss": loss}')
        numbers = torch.Tensor | int | float
        tensors = {k: torch.as_tensor(v) for k, v in results.items() if isinstance(v, numbers)}
        scalars = {key: value for key, value in tensors.items() if value.numel() == 1}
        norms = _gradient_norms(call, scalars) if module.training else {}
        return _Outcome({key: value.item() for key, value in scalars.items()}, norms)
    finally:
        for name, buffer in module.named_buffers():
            buffer.detach_().copy_(buffers[name])


def _gradient_norms(
    module: torch.nn.Module, scalars: Mapping[str, torch.Tensor]
) -> dict[str, float]:
    if "loss" not in scalars:
        raise InvalidError("forward must return a tensor of one element as 'loss'")
    if not scalars["loss"].requires_grad:
        raise InvalidError("no gradient flows from 'loss' to a parameter")
    named = module.named_parameters(remove_duplicate=False)
    trained = {name: parameter for name, parameter in named if parameter.requires_grad}
    found = torch.autograd.grad(scalars["loss"], list(trained.values()), materialize_grads=True)
    return {name: one.float().norm().item() for name, one in zip(trained, found, strict=True)}


def _compare(expected: _Outcome, found: _Outcome) -> None:
    for key, value in expected.scalars.items():
        if math.isfinite(value) and not math.isclose(
            found.scalars[key], value, rel_tol=1e-3, abs_tol=1e-6
        ):
            raise InvalidError(
                f"the program's {key!r} is {found.scalars[key]}, and the module's {value}; an "
                "export fixes whatever Python computes, such as counters and `random`'s results"
            )
    noise = 1e-4 * max(expected.gradient_norms.values(), default=0)
    for name, norm in expected.gradient_norms.items():
        if not math.isclose(found.gradient_norms[name], norm, rel_tol=1e-2, abs_tol=noise):
            raise InvalidError(
                f"the program's gradient of {name} differs from the module's; an export loses "
                "hooks, custom backward passes, and `no_grad` inside `autocast`"
            )
