"""Inference of one transformer block: a prompt at once, or one new token per sequence."""

import math
from collections.abc import Sequence

import numpy as np

from wattsweep_core.work import Pipe
from wattsweep_workloads.networks.planned import (
    NetworkPlan,
    PlannedWorkload,
    Read,
    Values,
    assert_close,
    batch_size,
)
from wattsweep_workloads.networks.program import Program
from wattsweep_workloads.networks.reference import EPSILON
from wattsweep_workloads.networks.tensors import new_tensor, noise
from wattsweep_workloads.networks.transformer_block import HEAD, Block
from wattsweep_workloads.parameters import Choice, Count

_PHASES = ("prefill", "decode")
_TYPES = {"fp16": "float16", "fp32": "float32"}


class Transformer(PlannedWorkload):
    """A GPT-style block: prefill is bound by arithmetic, decode by memory."""

    name = "transformer"
    item = "token"
    check_sizes = tuple(
        f"phase={phase},batch=2,tokens=37,hidden=256,dtype={dtype}"
        for phase in _PHASES
        for dtype in _TYPES
    )

    phase: Choice[str] = Choice("the prompt, or the next token", *_PHASES, always_named=True)
    batch = batch_size(16, "sequences")
    tokens = Count("of each sequence", 1024, most=2**17)
    hidden = Count("values per token", 4096, multiple_of=HEAD, most=2**15)
    dtype: Choice[str] = Choice("precision", *_TYPES)

    @property
    def items(self) -> int:
        # Decoding writes the cache's last place again in every step, so its cost stays the same.
        return self.batch * (self.tokens if self.phase == "prefill" else 1)

    @property
    def product_pipe(self) -> Pipe:
        has_tensor_cores = self.hardware.compute_capability >= (7, 0)
        return Pipe.TENSOR if self.dtype == "fp16" and has_tensor_cores else Pipe.FP32

    def make_plan(self) -> NetworkPlan:
        dtype = np.dtype(_TYPES[self.dtype])
        program = Program(self.workspace_bytes, REAL_BYTES=dtype.itemsize)
        fresh = self.items // self.batch
        x = new_tensor(self.batch, fresh, self.hidden, dtype=dtype, fill=noise)
        block = Block(program, x, self.tokens)

        def check(read: Read) -> None:
            cached = [
                read(cache).reshape(self.batch, -1, self.tokens, HEAD)[:, :, :-fresh]
                for cache in (block.keys, block.values)
            ]
            expected = reference_block(read(x), list(map(read, block.parameters)), *cached)
            share = 5e-3 if self.dtype == "fp16" else 1e-5
            assert_close(read(block.output).reshape(x.shape), expected, share)

        return NetworkPlan(program, check)


def reference_block(
    x: Values, parameters: Sequence[Values], old_keys: Values, old_values: Values
) -> Values:
    gamma_1, beta_1, project, combine, gamma_2, beta_2, widen, narrow = parameters
    sequences, tokens, _ = x.shape
    projected = (_normalized(x) * gamma_1 + beta_1) @ project
    q, k, v = projected.reshape(sequences, tokens, 3, -1, HEAD).transpose(2, 0, 3, 1, 4)
    k, v = np.concatenate([old_keys, k], axis=2), np.concatenate([old_values, v], axis=2)
    weights = np.tril(np.exp(q @ k.mT / math.sqrt(HEAD)), k=old_keys.shape[2])
    attended = (weights / weights.sum(axis=-1, keepdims=True)) @ v
    x = x + attended.transpose(0, 2, 1, 3).reshape(x.shape) @ combine
    inner = (_normalized(x) * gamma_2 + beta_2) @ widen
    gate = (1 + np.tanh(math.sqrt(2 / math.pi) * (inner + 0.044715 * inner**3))) / 2
    return np.asarray(x + (inner * gate) @ narrow)


def _normalized(x: Values) -> Values:
    centred = x - x.mean(axis=-1, keepdims=True)
    return np.asarray(centred / np.sqrt(x.var(axis=-1, keepdims=True) + EPSILON))
