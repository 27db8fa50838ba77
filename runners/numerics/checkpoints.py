"""A training's tensors and progress, in one file that a kill cannot leave half written."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from ...store.files import write_atomically


def save(path: Path, progress: Any, parts: Mapping[str, Mapping[str, Tensor]]) -> None:
    """`progress` is any JSON value."""
    tensors = {f"{part}/{name}": value for part, named in parts.items() for name, value in named.items()}
    write_atomically(path, tensor_bytes(tensors, {"progress": json.dumps(progress), "parts": json.dumps(list(parts))}))


def load(path: Path) -> tuple[Any, dict[str, dict[str, Tensor]]]:
    with safetensors.safe_open(path, "pt") as file:
        parts: dict[str, dict[str, Tensor]] = {part: {} for part in json.loads(file.metadata()["parts"])}
        for key in file.keys():  # noqa: SIM118 (it is not a dict)
            part, name = key.split("/")
            parts[part][name] = file.get_tensor(key).clone()
        return json.loads(file.metadata()["progress"]), parts


def tensor_bytes(tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    return safetensors.torch.save({name: value.cpu().contiguous().clone() for name, value in tensors.items()}, metadata)
