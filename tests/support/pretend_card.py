"""A pretend GPU. It computes on the CPU, but refuses what CUDA refuses, and what would not repeat or be slow there."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CARD = torch.device("cpu:0")
# They may take tensors from both sides.
CROSSING = {"copy_", "to", "__set__", "_has_compatible_shallow_copy_type"}
INDEXING = {"__getitem__", "__setitem__", "index_put_", "index_put"}  # an index may stay on the CPU
ATOMIC = {"index_add", "index_add_", "scatter_add", "scatter_add_", "scatter_reduce", "cumsum", "bincount", "histc"}


def is_on_card(value):
    return isinstance(value, torch.Tensor) and getattr(value.untyped_storage(), "is_on_card", False)


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


class PretendCard(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        options = options or {}
        name = function.__name__
        given = tensors_in(arguments, options)
        uses_card = any(map(is_on_card, given))
        if name == "__get__" and function.__self__ is torch.Tensor.device and uses_card:
            return CARD
        target = _target(name, arguments, options)
        if uses_card:
            _refuse_faults(name, arguments, given)
        if (uses_card or target == CARD) and options.get("generator"):
            raise RuntimeError(f"{name} draws on the card from the CPU's generator")
        result = function(*arguments, **options)
        if name in ("copy_", "__set__"):
            return result
        ends_on_card = uses_card if target is None else target == CARD
        if target is not None and isinstance(result, torch.Tensor) and is_on_card(result) != ends_on_card:
            result = result.clone()
        if ends_on_card:
            for tensor in tensors_in(result):
                if tensor.dtype in (torch.float64, torch.complex128):
                    raise RuntimeError(f"{name} leaves double precision on the card")
                tensor.untyped_storage().is_on_card = True
        return result


def _target(name, arguments, options):
    """The device that the call names, if any."""
    if name == "cpu":
        return torch.device("cpu")
    named = options.get("device")
    if name == "to" and len(arguments) > 1:
        if isinstance(arguments[1], torch.Tensor):
            return CARD if is_on_card(arguments[1]) else torch.device("cpu")
        if isinstance(arguments[1], str | torch.device):
            named = arguments[1]
    return None if named is None else torch.device(named)


def _refuse_faults(name, arguments, given):
    if name in ("numpy", "__array__"):
        raise TypeError("a tensor on the card cannot become an array")
    if name in ATOMIC and any(tensor.is_floating_point() for tensor in given):
        raise RuntimeError(f"{name} adds in another order on each run")
    if name in INDEXING and is_on_card(arguments[0]):
        is_plain_copy = name == "__setitem__" and not tensors_in(arguments[1])
        given = [] if is_plain_copy else tensors_in(arguments[2:])
    if name not in CROSSING and any(tensor.dim() and not is_on_card(tensor) for tensor in given):
        raise RuntimeError(f"{name} mixes tensors of the card and of the CPU")
