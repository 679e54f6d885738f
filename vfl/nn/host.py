"""The host's end of a remote layer: it follows the guest's orders."""

import copy
import math
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

import fastahe
from fastahe import PublicKey
from vfl.engine.local import LocalEngine
from vfl.errors import InputError
from vfl.linear.safeguards import LEAST_EXCEPTIONS
from vfl.nn import messages
from vfl.nn.connection import connect, read_settings, refuse_as_host
from vfl.nn.rounding import Features, bound_of_sums, round_features
from vfl.nn.versions import FINGERPRINT_BYTES, Versions
from vfl.role import encrypted, keys
from vfl.role.consent import SAFE_CHOICE
from vfl.role.peer import Peer

_NO_CONSENT = (
    "The host has not consented to a remote layer, whose outputs show the guest its columns. Train "
    f"a job with {SAFE_CHOICE}. To consent, the host passes accept_column_leakage=True to "
    "vfl.nn.serve."
)


def serve(
    layer: torch.nn.Linear,
    features: torch.Tensor,
    optimizer: torch.optim.Optimizer | None,
    address: str,
    *,
    backend: str | Mapping[str, Any] = "elgamal",
    tls: Mapping[str, str] | None = None,
    insecure: bool = False,
    accept_column_leakage: bool = False,
) -> None:
    """The host's end. It trains `layer` in place, and returns when the guest closes.

    `features` has the host's rows in the order that the guest's row numbers mean, and `address` is
    where the guest listens. The layer's outputs show the guest those columns, so it refuses without
    `accept_column_leakage=True`. `backend`, `tls` and `insecure` are as for `RemoteLinear`.

    `optimizer` steps whenever the guest's does. If the guest's learning rate changes, the host's
    changes by the same factor, unless it has a scheduler of its own. Its momentum and weight decay
    stay its own, and a new optimiser at the guest starts it afresh.

    The fingerprints in the guest's state dicts are keyed hashes, so the guest cannot test a guess
    of the weights. The key is nn.key in the user's state folder, which on Linux is
    `$XDG_STATE_HOME/vfl` or `~/.local/state/vfl`. Take it along if the host moves. Where it cannot
    be written, a key lasts one run.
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
    # Only True consents, and no text like "false" from a file of settings.
    if accept_column_leakage is not True:
        refuse_as_host(settings, InputError(_NO_CONSENT, public=True))
    with connect("host", settings) as guest:
        key = keys.receive_key(guest, messages.KEY, settings.backend)
        is_guarded, versions = guest.receive(messages.GUARDED), Versions(layer)
        follower = _Follower(optimizer)
        layer.zero_grad()
        guest.send(messages.SHAPE, messages.Shape(len(features), layer.out_features))
        guest.send(messages.OPENINGS.quota, layer.in_features)
        _send_fingerprint(guest, versions)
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
                case "step":
                    follower.step(guest.receive(messages.STEP))
                    _send_fingerprint(guest, versions)
                case "keep":
                    versions.keep()
                case "restore":
                    versions.restore(guest.receive(messages.WANTED, FINGERPRINT_BYTES).tobytes())
                    _send_fingerprint(guest, versions)
                case "forward":
                    with torch.no_grad():
                        activations = layer(_receive_batch(guest, features))
                    guest.send(messages.ACTIVATIONS, activations.cpu().float().numpy())
                case "backward":
                    batch = _receive_batch(guest, features).detach().cpu().double().numpy()
                    rounded = round_features(batch)
                    if is_guarded:
                        _hide_exceptions(rounded)
                    _receive_and_open_gradient(guest, key, layer, rounded)
                    norm = math.hypot(*(each.double().norm().item() for each in _gradients(layer)))
                    guest.send(messages.NORM, norm if math.isfinite(norm) else None)


class _Follower:
    """Steps the host's optimiser in the way of the guest's."""

    def __init__(self, optimizer: torch.optim.Optimizer | None) -> None:
        self._optimizer = optimizer
        self._first = copy.deepcopy(optimizer.state_dict()) if optimizer else {}

    def step(self, step: messages.Step) -> None:
        if self._optimizer is None:
            return
        if step.is_fresh:
            self._optimizer.load_state_dict(copy.deepcopy(self._first))
        # A group with a schedule of its own keeps to that.
        groups = [each for each in self._optimizer.param_groups if "initial_lr" not in each]
        rates = [(each, each["lr"]) for each in groups if step.rate != 1]
        for group, rate in rates:
            group["lr"] = rate * step.rate
        self._optimizer.step()
        for group, rate in rates:
            group["lr"] = rate


def _send_fingerprint(guest: Peer, versions: Versions) -> None:
    guest.send(messages.FINGERPRINT, np.frombuffer(versions.fingerprint(), np.uint8))


def _gradients(layer: torch.nn.Linear) -> list[torch.Tensor]:
    return [each.grad for each in layer.parameters() if each.grad is not None]


def _receive_batch(guest: Peer, features: torch.Tensor) -> torch.Tensor:
    rows = guest.receive(messages.ROWS)
    guest.require(np.all(rows < len(features)), messages.ROWS)
    return features[torch.tensor(rows.astype(np.int64))]


def _hide_exceptions(features: Features) -> None:
    """A column in which a few rows stand out would give away the gradients of those rows."""
    exceptions = np.count_nonzero(features.coarse, axis=1)
    rare = (exceptions > 0) & (exceptions < LEAST_EXCEPTIONS)
    cure = "or have the guest pass accept_label_leakage=True."
    if len(dwarfed := np.flatnonzero(rare & (features.spreads > 0))):
        raise InputError(
            f"In a batch, a few values of column {dwarfed[0]} dwarf all the others, so its "
            f"gradient would give their rows' labels away. Take its logarithm, clip it, {cure}"
        )
    if rare.any():
        warnings.warn(
            "Where a column is nearly constant in a batch, its few other values get no gradient, "
            f"which would give their rows' labels away. Use larger batches, {cure}",
            stacklevel=1,
        )
        features.integers[rare] = 0


def _receive_and_open_gradient(
    guest: Peer, key: PublicKey, layer: torch.nn.Linear, features: Features
) -> None:
    rows = features.integers.shape[1]
    integers = np.vstack([features.integers, np.ones(rows, np.int64)])
    unit = guest.receive(messages.UNIT)
    halvings = guest.receive(messages.HALVINGS, layer.out_features)
    data, shape = guest.receive(messages.GRADIENT), (rows, layer.out_features)
    gradient = encrypted.load(key, data, shape, guest.malformed(messages.GRADIENT))
    product = fastahe.encode(integers, bound=int(np.abs(integers).max())) @ gradient
    bound = bound_of_sums(integers, bool(halvings.any()))
    sums = messages.OPENINGS.request_opening(guest, product, bound, LocalEngine())
    sums = sums * np.ldexp(unit, -halvings.astype(int))
    sums[:-1] = features.units[:, None] * sums[:-1] + np.outer(features.centres, sums[-1])
    opened = torch.tensor(sums)
    for parameter, found in ((layer.weight, opened[:-1].T), (layer.bias, opened[-1])):
        if parameter is not None and parameter.requires_grad:
            found = found.to(parameter).contiguous()
            parameter.grad = found if parameter.grad is None else parameter.grad + found
