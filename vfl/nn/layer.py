"""A host's linear layer, A = XWᵀ + b, as a module of the guest's network.

The activations go forward in the clear. The gradient D = ∂L/∂A comes back encrypted, and the host
opens Xᵀ[[D]] blindly, as in VFLwC.
"""

import math
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.optim.optimizer import register_optimizer_step_post_hook

import fastahe
from fastahe import PublicKey
from vfl.engine.local import LocalEngine
from vfl.errors import InputError, RunError
from vfl.linear.safeguards import LEAST_RATIO, singles_out
from vfl.nn import messages
from vfl.nn.connection import LOG, connect, read_settings
from vfl.role import encrypted, keys
from vfl.role.peer import Peer

# The largest integers that stand for a feature and for a gradient.
FEATURE_MAX = 255
GRADIENT_MAX = 2**13
Rows = NDArray[np.int64]


class _Remote(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, anchor: torch.Tensor, layer: "RemoteLinear", rows: Rows
    ) -> torch.Tensor:
        context.layer, context.rows = layer, rows
        return layer._request_activations(rows).to(anchor)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        context.layer._send_gradient(context.rows, gradient.detach().cpu().double().numpy())
        return gradient.new_ones(1), None, None


class RemoteLinear(torch.nn.Module):
    """The guest's end. It listens at `address` for a host that calls `serve`.

    Call it with row numbers. The host's optimiser steps whenever one that holds this module's
    parameters does. Close it, or use it in a `with`.
    """

    def __init__(
        self,
        address: str,
        *,
        backend: str | Mapping[str, Any] = "elgamal",
        tls: Mapping[str, str] | None = None,
        insecure: bool = False,
        accept_label_leakage: bool = False,
    ) -> None:
        super().__init__()
        # Ties the layer into autograd and the optimiser. Its gradient shows when to clear the
        # host's.
        self.anchor = torch.nn.Parameter(torch.zeros(1))
        self.anchor.register_post_accumulate_grad_hook(self._note_accumulation)
        self._accumulated = False
        settings = read_settings(address, backend, tls, insecure)
        with ExitStack() as stack:
            self._host = stack.enter_context(connect("guest", settings))
            self._secret = keys.new_key(settings.backend, LOG.warn)
            keys.send_key([self._host], messages.KEY, self._secret.public_key)
            self._rows, self.out_features = self._host.receive(messages.SHAPE)
            self._columns = messages.OPENINGS.receive_quota(self._host)
            stack.callback(register_optimizer_step_post_hook(self._send_step).remove)
            self._open = stack.pop_all()
        self._guarded, self._closed = not accept_label_leakage, False
        self._batch_of, self._batch_sizes = np.full(self._rows, -1), list[int]()

    def forward(self, rows: Any) -> torch.Tensor:
        numbers = torch.as_tensor(rows).cpu().numpy()
        if (
            numbers.ndim != 1
            or numbers.dtype.kind not in "iu"
            or np.any((numbers < 0) | (numbers >= self._rows))
        ):
            raise InputError(f"The layer takes a vector of row numbers from 0 to {self._rows - 1}.")
        return _Remote.apply(self.anchor, self, numbers.astype(np.int64))

    def _send_order(self, order: messages.Order, rows: Rows | None = None) -> None:
        if self._closed:
            raise InputError("The layer is closed. Use it within its `with`.")
        self._host.send(messages.ORDER, order)
        if rows is not None:
            self._host.send(messages.ROWS, rows)

    def _request_activations(self, rows: Rows) -> torch.Tensor:
        self._send_order("forward", rows)
        values = self._host.receive(messages.ACTIVATIONS, len(rows) * self.out_features)
        return torch.tensor(values.reshape(len(rows), self.out_features))

    def _check_batch(self, rows: Rows) -> None:
        """With few rows, or ever new batches, the host could solve its gradients for the labels."""
        size, earlier = len(np.unique(rows)), np.unique(self._batch_of[rows]).tolist()
        cure = "or pass accept_label_leakage=True."
        if size < LEAST_RATIO * self._columns:
            raise InputError(
                f"A batch has {size} rows, under {LEAST_RATIO} for each of the host's "
                f"{self._columns} columns. Use larger batches, {cure}"
            )
        if earlier == [-1]:
            self._batch_of[rows] = len(self._batch_sizes)
            self._batch_sizes.append(size)
        elif len(earlier) > 1 or self._batch_sizes[earlier[0]] != size:
            raise InputError(
                f"A batch overlaps an earlier one. Keep the same batches in every epoch, {cure}"
            )

    def _send_gradient(self, rows: Rows, gradient: NDArray[np.float64]) -> None:
        if self._guarded:
            self._check_batch(rows)
        largest = float(np.abs(gradient).max())
        if not math.isfinite(largest):
            raise RunError("The gradient is NaN or infinite. Lower the learning rate.")
        # A mean loss has tiny gradients, which would round to zero unless they fill the bound.
        unit = math.ldexp(1, math.frexp(largest)[1]) / GRADIENT_MAX
        self._send_pending_clear()
        self._send_order("backward", rows)
        self._host.send(messages.UNIT, unit)
        hidden = self._secret.public_key.encrypt(gradient / unit, frac_bits=0)
        self._host.send(messages.GRADIENT, hidden.to_bytes())
        quota = (self._columns + 1) * self.out_features
        messages.OPENINGS.answer_opening(self._host, self._secret, quota)

    def _send_step(self, optimizer: torch.optim.Optimizer, *_: object) -> None:
        if any(each is self.anchor for group in optimizer.param_groups for each in group["params"]):
            self._send_pending_clear()
            self._send_order("step")

    def _send_pending_clear(self) -> None:
        if self._accumulated and (self.anchor.grad is None or not self.anchor.grad.any()):
            self._send_order("clear")
            self._accumulated = False

    def _note_accumulation(self, _: torch.Tensor) -> None:
        self._accumulated = True

    def close(self) -> None:
        if not self._closed:
            with self._open:
                self._send_order("end")
            self._closed = True

    def __enter__(self) -> "RemoteLinear":
        return self

    def __exit__(self, *failure: Any) -> None:
        if failure[0] is None:
            self.close()
        else:
            self._closed = True
            self._open.__exit__(*failure)


def serve(
    layer: torch.nn.Linear,
    features: torch.Tensor,
    optimizer: torch.optim.Optimizer | None,
    address: str,
    *,
    backend: str | Mapping[str, Any] = "elgamal",
    tls: Mapping[str, str] | None = None,
    insecure: bool = False,
) -> None:
    """The host's end. It trains `layer` in place, and returns when the guest closes.

    `features` has the host's rows in the order that the guest's row numbers mean.
    """
    if (
        features.ndim != 2
        or features.shape[1] != layer.in_features
        or not features.isfinite().all()
    ):
        raise InputError(
            f"features must be finite, and have the layer's {layer.in_features} columns."
        )
    settings = read_settings(address, backend, tls, insecure)
    with connect("host", settings) as guest:
        key = keys.receive_key(guest, messages.KEY, settings.backend)
        guest.send(messages.SHAPE, messages.Shape(len(features), layer.out_features))
        guest.send(messages.OPENINGS.quota, layer.in_features)
        while True:
            match guest.receive(messages.ORDER):
                case "end":
                    return
                case "clear":
                    layer.zero_grad()
                case "step" if optimizer is not None:
                    optimizer.step()
                case "forward":
                    with torch.no_grad():
                        activations = layer(_receive_batch(guest, features))
                    guest.send(messages.ACTIVATIONS, activations.cpu().float().numpy())
                case "backward":
                    batch = _receive_batch(guest, features).detach().cpu().double().numpy()
                    _receive_and_open_gradient(guest, key, layer, batch)


def _receive_batch(guest: Peer, features: torch.Tensor) -> torch.Tensor:
    rows = guest.receive(messages.ROWS)
    guest.require(np.all(rows < len(features)), messages.ROWS)
    return features[torch.tensor(rows.astype(np.int64))]


def _receive_and_open_gradient(
    guest: Peer, key: PublicKey, layer: torch.nn.Linear, batch: NDArray[np.float64]
) -> None:
    columns = np.vstack([batch.T, np.ones(len(batch))])
    units = np.maximum(np.abs(columns).max(axis=1, keepdims=True), 1e-300) / FEATURE_MAX
    integers = np.rint(columns / units).astype(np.int16)
    # A nearly constant column would give away the gradients of its exceptional rows.
    if any(rare := [singles_out(column, [slice(None)]) for column in integers]):
        warnings.warn(
            "Columns that are nearly constant in a batch get no gradient from it.", stacklevel=1
        )
        integers[rare] = 0
    unit, shape = guest.receive(messages.UNIT), (len(batch), layer.out_features)
    data = guest.receive(messages.GRADIENT)
    gradient = encrypted.load(key, data, shape, guest.malformed(messages.GRADIENT))
    product = fastahe.encode(integers, bound=FEATURE_MAX) @ gradient
    bound = len(batch) * FEATURE_MAX * GRADIENT_MAX
    sums = messages.OPENINGS.request_opening(guest, product, bound, LocalEngine())
    opened = torch.tensor(sums * units * unit)
    for parameter, found in ((layer.weight, opened[:-1].T), (layer.bias, opened[-1])):
        if parameter is not None and parameter.requires_grad:
            found = found.to(parameter).contiguous()
            parameter.grad = found if parameter.grad is None else parameter.grad + found
