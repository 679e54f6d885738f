"""The host's end of a remote layer: it follows the guest's orders."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import fastahe
from fastahe import PublicKey
from vfl.engine.local import LocalEngine
from vfl.errors import InputError
from vfl.linear.safeguards import singles_out
from vfl.nn import messages
from vfl.nn.connection import connect, read_settings
from vfl.role import encrypted, keys
from vfl.role.peer import Peer

# The largest integer that stands for a feature.
FEATURE_MAX = 255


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
                case "scale":
                    factor = guest.receive(messages.FACTOR)
                    for gradient in _gradients(layer):
                        gradient.mul_(factor)
                case "step" if optimizer is not None:
                    optimizer.step()
                case "forward":
                    with torch.no_grad():
                        activations = layer(_receive_batch(guest, features))
                    guest.send(messages.ACTIVATIONS, activations.cpu().float().numpy())
                case "backward":
                    batch = _receive_batch(guest, features).detach().cpu().double().numpy()
                    _receive_and_open_gradient(guest, key, layer, batch)
                    norm = math.hypot(*(each.double().norm().item() for each in _gradients(layer)))
                    guest.send(messages.NORM, norm if math.isfinite(norm) else None)


def _gradients(layer: torch.nn.Linear) -> list[torch.Tensor]:
    return [each.grad for each in layer.parameters() if each.grad is not None]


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
    bound = len(batch) * FEATURE_MAX * messages.GRADIENT_MAX
    sums = messages.OPENINGS.request_opening(guest, product, bound, LocalEngine())
    opened = torch.tensor(sums * units * unit)
    for parameter, found in ((layer.weight, opened[:-1].T), (layer.bias, opened[-1])):
        if parameter is not None and parameter.requires_grad:
            found = found.to(parameter).contiguous()
            parameter.grad = found if parameter.grad is None else parameter.grad + found
