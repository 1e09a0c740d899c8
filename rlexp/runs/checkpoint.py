"""Checkpoints: tensors and plain values, never a pickle.

`state.safetensors` is replaced in one step, and is the checkpoint. A large tensor is cut into
blocks that are named by their content, so only those that changed are written again.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
import xxhash
import zstandard
from torch import Tensor

from rlexp.core.shell import command_line
from rlexp.errors import UserError
from rlexp.runs.disk import discard, read_latest, write_atomically
from rlexp.runs.folder import FORMAT, check_format

BLOCK_BYTES = 2**22


def _bytes(tensor: Tensor) -> np.ndarray:
    return tensor.numpy().reshape(-1).view(np.uint8)


def _blocks(tensor: Tensor) -> list[np.ndarray]:
    data = _bytes(tensor)
    return [data[start : start + BLOCK_BYTES] for start in range(0, len(data), BLOCK_BYTES)]


def _digest(tensors: Mapping[str, Tensor], text: str) -> str:
    digest = xxhash.xxh3_128(text.encode())
    for name in sorted(tensors):
        digest.update(_bytes(tensors[name]).data)
    return digest.hexdigest()


def save(folder: Path, tensors: Mapping[str, Tensor], values: dict[str, Any]) -> None:
    store = folder / "blocks"
    if folder.is_symlink() or store.is_symlink():
        raise UserError(f"{folder} holds a link, and rlexp won't write through one.")
    store.mkdir(parents=True, exist_ok=True)
    small, large = {}, {}
    for name, original in tensors.items():
        tensor = original.cpu().contiguous()
        if tensor.nbytes <= BLOCK_BYTES // 4:
            small[name] = tensor.clone()  # safetensors refuses views of one storage
            continue
        blocks = [_save_block(store, block) for block in _blocks(tensor)]
        large[name] = {"shape": list(tensor.shape), "dtype": str(tensor.dtype), "blocks": blocks}
    text = json.dumps({"format": FORMAT, "values": values, "large": large})
    content = safetensors.torch.save(small, {"rlexp": text, "digest": _digest(small, text)})
    write_atomically(folder / "state.safetensors", content)
    needed = {block for entry in large.values() for block in entry["blocks"]}
    for path in store.iterdir():
        if path.name.removesuffix(".next") not in needed:
            discard(path)


def _save_block(store: Path, block: np.ndarray) -> str | None:
    if not block.max():
        return None
    name = xxhash.xxh3_128_hexdigest(block.data)
    if not (store / name).exists():
        write_atomically(store / name, zstandard.compress(block.data, level=1))
    return name


class Checkpoint:
    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / "state.safetensors").exists()

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if not self.exists(folder):
            raise UserError(f"{folder.parent} has no checkpoint.")
        self._read_state()

    def _read_state(self) -> None:
        try:
            # Read in one go: safe_open opens the path twice, and a live run may replace it.
            content = read_latest(self.folder / "state.safetensors")
            self.small = safetensors.torch.load(content)
            metadata = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
            metadata = metadata["__metadata__"]
            header = json.loads(metadata["rlexp"])
            check_format(header, self.folder)
            self.digest = metadata["digest"]
            if self.digest != _digest(self.small, metadata["rlexp"]):
                raise ValueError("its content doesn't match its checksum")
            self.values, self.large = header["values"], header["large"]
            self.format: int = header["format"]
        except (safetensors.SafetensorError, ValueError, KeyError, TypeError, OSError) as error:
            raise self._damaged(error) from None

    def _damaged(self, cause: object) -> UserError:
        repeat = command_line(["rlexp", "train", "--config", self.folder.parent / "config.yaml"])
        return UserError(
            f"The checkpoint in {self.folder} is damaged: {cause}. Restore it from a copy, or "
            f"repeat the run with: {repeat}"
        )

    def tensors(self, prefix: str) -> dict[str, Tensor]:
        """The tensors whose names start with `prefix`, by the rest of their names."""
        found = {name: tensor for name, tensor in self.small.items() if name.startswith(prefix)}
        for name, entry in self.large.items():
            if name.startswith(prefix):
                dtype = getattr(torch, entry["dtype"].removeprefix("torch."))
                found[name] = torch.zeros(entry["shape"], dtype=dtype)
                self._read_blocks(name, found[name])
        return {name.removeprefix(prefix): tensor for name, tensor in found.items()}

    def shapes(self) -> dict[str, list[int]]:
        large = {name: entry["shape"] for name, entry in self.large.items()}
        return large | {name: list(tensor.shape) for name, tensor in self.small.items()}

    def require_fit(self, targets: Mapping[str, Tensor]) -> None:
        """Each target was saved with its shape."""
        shapes = self.shapes()
        for name, target in targets.items():
            if (shape := shapes.get(name)) != list(target.shape):
                raise UserError(
                    f"The checkpoint in {self.folder} doesn't fit this config and code: {name} "
                    f"has shape {list(target.shape)} here and {shape or 'is missing'} there."
                )

    def restore(self, targets: Mapping[str, Tensor]) -> None:
        """Copy saved values into tensors that exist, so captured code still points at them.

        A live run may have saved again and deleted blocks. This object then moves on to the newer
        checkpoint, so read `values` afterwards.
        """
        while True:
            self.require_fit(targets)
            try:
                return self._copy_into(targets)
            except UserError:
                before = self.digest
                self._read_state()
                if self.digest == before:
                    raise

    def _copy_into(self, targets: Mapping[str, Tensor]) -> None:
        for name, target in targets.items():
            saved = self.small.get(name)
            if saved is None:
                saved = target.cpu().contiguous()
                self._read_blocks(name, saved)
            if saved is not target:
                target.copy_(saved)

    def _read_blocks(self, name: str, target: Tensor) -> None:
        try:
            for block, digest in zip(_blocks(target), self.large[name]["blocks"], strict=True):
                if digest is not None:
                    packed = read_latest(self.folder / "blocks" / f"{int(digest, 16):032x}")
                    data = zstandard.ZstdDecompressor().stream_reader(packed).read(len(block))
                    if xxhash.xxh3_128_hexdigest(data) != digest:
                        raise ValueError(f"block {digest} doesn't match its checksum")
                    block[:] = np.frombuffer(data, np.uint8)
                elif block.max():  # writing zeros over zeros would take up memory
                    block[:] = 0
        except (OSError, ValueError, zstandard.ZstdError) as error:
            raise self._damaged(error) from None
