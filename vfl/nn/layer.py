"""A host's linear layer, A = XWᵀ + b, as a module of the guest's network.

The activations go forward in the clear. The gradient D = ∂L/∂A comes back encrypted, and the host
opens Xᵀ[[D]] blindly, as in VFLwC.
"""

import math
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, NoReturn

import numpy as np
import torch
from numpy.typing import NDArray
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from vfl.errors import InputError, RunError
from vfl.linear.safeguards import LEAST_RATIO
from vfl.nn import messages
from vfl.nn.connection import LOG, connect, read_settings
from vfl.nn.optimizers import Optimizers, group_of
from vfl.nn.rounding import GRADIENT_MAX, halvings_for_sums
from vfl.nn.stand_in import StandIn, unsupported
from vfl.nn.versions import FINGERPRINT_BYTES, KEPT_VERSIONS
from vfl.role import keys

Rows = NDArray[np.int64]
# The anchor's value between steps. It is not zero, so that a penalty on it has a gradient.
_ANCHOR = 2.0**-10


class _Remote(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, anchor: torch.Tensor, layer: "RemoteLinear", rows: Rows
    ) -> torch.Tensor:
        context.layer, context.rows = layer, rows
        return layer._request_activations(rows).to(anchor)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        if torch.is_grad_enabled():
            raise unsupported("create_graph=True")
        try:
            # False if `backward(inputs=…)` has left the layer out.
            accumulates = torch._C._will_engine_execute_node(context.next_functions[0][0])
        except RuntimeError:
            raise unsupported("torch.autograd.grad") from None
        if accumulates and len(context.rows) and context.layer.anchor.requires_grad:
            context.layer._send_gradient(context.rows, gradient.cpu().double().numpy())
        return gradient.new_zeros(1), None, None


def _refuse_penalty(gradient: torch.Tensor) -> None:
    if gradient.any():
        raise InputError(
            "The loss uses a remote layer's parameters, whose weights stay at the host. Leave them "
            "out of the penalty, and give the host's optimiser a weight_decay."
        )


class RemoteLinear(torch.nn.Module):
    """The guest's end. It listens at `address` for a host that calls `serve`.

    Give its `parameters()` to the guest's optimiser: whenever that steps or clears its gradients,
    the host's does too. Close it, or use it in a `with`.

    - **Two machines.** Both ends need `tls={"ca": …, "cert": …, "key": …}`, with certificates for
      the names `guest` and `host`. `insecure=True` switches TLS off. Both must name the same
      `backend`, which needs blind opening and indexing.
    - **Batches.** A training batch needs 8 rows for each host column, and the batches must be the
      same in every epoch. If under 10 rows of a batch differ from the rest in a column, their
      gradient would give their labels away. So they get none for that column, with a warning. If
      they are outliers of a column that otherwise varies, the host stops with an error.
      `accept_label_leakage=True` lifts these rules.
    - **Rounding.** For the gradient, each column is centred and rounded to 1/255 of its largest
      value in the batch, and the guest's gradient to about 1/8,000 of its own largest value. A
      column or an output that would lose over 1% gets a finer unit. A column with values of over
      65,000 times its usual spread is refused.
    - **State dicts.** The guest's holds a `fingerprint` of the host's weights, and
      `load_state_dict` restores those at the host, which keeps the last 256 until the layer is
      closed. To load one in a later run, the host must first load the layer that it saved itself.
      Before the first step, one without that entry loads unchecked.
    - **Warming up.** If you lower the learning rate before the first step and then raise it, by
      hand or with `CyclicLR`, the rate that the host's follows from may be unclear, which is an
      error. Set `host_base_lr` in the optimiser's group to the guest's rate at which the host steps
      at its own.
    - **Scaling and clipping.** Its parameter is one number, whose gradient is the 2-norm of the
      host's. Whatever scales or clears that does the same at the host, so `GradScaler` and
      `clip_grad_norm_` act as on the pooled model. Other norms, `clip_grad_value_`, statistics such
      as `max` and other changes to that gradient raise an error.
    - **Refused.** It refuses `torch.autograd.grad`, hooks and penalties on its parameters,
      `backward(create_graph=True)`, being copied or pickled, changes to its parameters by hand or
      by LBFGS, and loading an optimiser's state after a step. For a penalty, give the host's
      optimiser a `weight_decay`.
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
        # Ties the layer into autograd and the optimiser. Its gradient stands for the host's.
        self.anchor = torch.nn.Parameter(torch.full([1], _ANCHOR))
        self._anchor_id = id(self.anchor)
        self.anchor.register_hook(_refuse_penalty)
        self.anchor.register_post_accumulate_grad_hook(self._show_norm)
        # The norm of the host's gradient, and the anchor's gradient when the host was last told.
        self._norm: float | None = None
        self._shown: float | None = None
        settings = read_settings(address, backend, tls, insecure)
        with ExitStack() as stack:
            self._host = stack.enter_context(connect("guest", settings))
            self._secret = keys.new_key(settings.backend, LOG.warn)
            keys.send_key([self._host], messages.KEY, self._secret.public_key)
            self._host.send(messages.GUARDED, not accept_label_leakage)
            self._rows, self.out_features = self._host.receive(messages.SHAPE)
            self._columns = messages.OPENINGS.receive_quota(self._host)
            # In a state dict, this stands for the host's weights.
            self.register_buffer("fingerprint", torch.zeros(FINGERPRINT_BYTES, dtype=torch.int64))
            self._receive_fingerprint()
            self._optimizers = Optimizers()
            stack.callback(self._optimizers.release)
            stack.callback(register_optimizer_step_pre_hook(self._prepare_step).remove)
            stack.callback(register_optimizer_step_post_hook(self._send_step).remove)
            self._open = stack.pop_all()
        # The step that is under way, or the last one.
        self._step: messages.Step | None = None
        self._guarded, self._closed = not accept_label_leakage, False
        self._batch_of, self._batch_sizes = np.full(self._rows, -1), list[int]()

    def forward(self, rows: Any) -> torch.Tensor:
        """The host's outputs for a vector of row numbers, which both ends must count alike."""
        numbers = torch.as_tensor(rows).cpu().numpy()
        if (
            numbers.ndim != 1
            or numbers.dtype.kind not in "iu"
            or np.any((numbers < 0) | (numbers >= self._rows))
        ):
            raise InputError(f"The layer takes a vector of row numbers from 0 to {self._rows - 1}.")
        self._require_untouched()
        return _Remote.apply(self.anchor, self, numbers.astype(np.int64))

    def _require_untouched(self) -> None:
        if id(self.anchor) != self._anchor_id or self.anchor.item() != _ANCHOR:
            self._reset_anchor()
            raise InputError(
                "A remote layer's parameters were changed by hand, which cannot reach the host. "
                "Leave them to an optimiser that takes one step for each gradient, such as SGD."
            )

    def _reset_anchor(self) -> None:
        self.anchor.detach().fill_(_ANCHOR)

    def _receive_fingerprint(self) -> None:
        self._fingerprint = self._host.receive(messages.FINGERPRINT, FINGERPRINT_BYTES).tolist()
        self.get_buffer("fingerprint").copy_(torch.tensor(self._fingerprint))

    def _save_to_state_dict(self, *arguments: Any) -> None:
        if not self._closed:
            self._send_order("keep")
        super()._save_to_state_dict(*arguments)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *arguments: Any) -> None:
        """The anchor holds nothing, and the weights are loaded at the host."""
        *_, missing, _, _ = arguments
        if f"{prefix}fingerprint" in state:
            wanted = state[f"{prefix}fingerprint"].tolist()
        elif f"{prefix}anchor" in state:
            # Without a fingerprint, only the weights that the host has brought can be meant.
            wanted = self._fingerprint if self._step is None else None
        else:
            missing += [f"{prefix}anchor", f"{prefix}fingerprint"]
            return
        if wanted and wanted != self._fingerprint and not self._closed:
            self._send_order("restore")
            self._host.send(messages.WANTED, np.resize(wanted, FINGERPRINT_BYTES))
            self._receive_fingerprint()
        if wanted != self._fingerprint:
            raise InputError(
                "The host does not have the weights that belong to this state dict. It keeps those "
                f"of the last {KEPT_VERSIONS} that were taken, until the layer is closed. For any "
                "other, the host must load its own saved layer before it calls serve, and still "
                "have its nn.key. If it has only the layer, delete the entry 'fingerprint'."
            )

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        raise InputError(
            "A remote layer cannot be copied or pickled, since its weights stay at the host. Copy "
            "or save the model's state_dict() instead."
        )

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
        if len(self.anchor._backward_hooks or ()) > 1:
            raise unsupported("A hook")
        if self._guarded:
            self._check_batch(rows)
        self._send_changes()
        largest = float(np.abs(gradient).max())
        if not math.isfinite(largest) or self._norm == math.inf:
            # A GradScaler expects this now and then, and skips the step.
            self._norm = math.inf
            return
        # A mean loss has tiny gradients, which would round to zero unless they fill the bound.
        unit = math.ldexp(1, math.frexp(largest)[1]) / GRADIENT_MAX
        self._send_order("backward", rows)
        self._host.send(messages.UNIT, unit)
        halvings = halvings_for_sums(gradient / unit)
        self._host.send(messages.HALVINGS, halvings)
        hidden = self._secret.public_key.encrypt(np.ldexp(gradient / unit, halvings), frac_bits=0)
        self._host.send(messages.GRADIENT, hidden.to_bytes())
        quota = (self._columns + 1) * self.out_features
        messages.OPENINGS.answer_opening(self._host, self._secret, quota)
        norm = self._host.receive(messages.NORM)
        self._norm = math.inf if norm is None else norm

    def _show_norm(self, anchor: torch.Tensor) -> None:
        if self._norm is not None:
            anchor.grad = anchor.detach().new_tensor([self._norm]).as_subclass(StandIn)
            self._shown = anchor.grad.item()

    def _send_changes(self) -> None:
        """Has the host do to its gradient what was done to the anchor's."""
        now = None if self.anchor.grad is None else self.anchor.grad.item()
        if self._shown is None or self._norm is None or now == self._shown:
            return
        if now is None or (now == 0 and self._norm == math.inf):
            self._send_order("clear")
            self._norm = now
        elif not math.isfinite(now) or self._norm == math.inf:
            self._norm = math.inf
        elif now and not isinstance(self.anchor.grad, StandIn):
            raise unsupported("Another value")
        elif self._shown:
            self._send_factor(now / self._shown)
        self._shown = now

    def _send_factor(self, factor: float) -> None:
        self._send_order("scale")
        self._host.send(messages.FACTOR, factor)
        if self._norm is not None:
            self._norm *= abs(factor)

    def _steps_host(self, optimizer: torch.optim.Optimizer) -> bool:
        """A GradScaler calls a fused optimiser even for a step that it is to skip."""
        holds = group_of(optimizer, self.anchor) is not None
        return holds and not getattr(optimizer, "found_inf", False)

    def _prepare_step(
        self, optimizer: torch.optim.Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
        if not self._steps_host(optimizer):
            return None
        self._require_untouched()
        self._step = self._optimizers.next_step(optimizer, self.anchor)
        closure = args[1] if len(args) > 1 else kwargs.get("closure")
        if closure is None:
            self._settle_gradient(optimizer)
            return None

        def then_settle() -> Any:
            loss = closure()
            self._settle_gradient(optimizer)
            return loss

        return args[:1], kwargs | {"closure": then_settle}

    def _settle_gradient(self, optimizer: torch.optim.Optimizer) -> None:
        self._send_changes()
        if self._norm == math.inf:
            raise RunError("The gradient is NaN or infinite. Lower the learning rate.")
        if (scale := getattr(optimizer, "grad_scale", None)) is not None:
            # A fused optimiser unscales within its step.
            self._send_factor(1 / float(scale))
        if self.anchor.grad is not None:
            # An optimiser may use the gradient as scratch space.
            self.anchor.grad = self.anchor.grad.clone().as_subclass(torch.Tensor)

    def _send_step(self, optimizer: torch.optim.Optimizer, *_: object) -> None:
        if self._step is not None and self._steps_host(optimizer):
            self._reset_anchor()
            self._send_order("step")
            self._host.send(messages.STEP, self._step)
            self._receive_fingerprint()
            self._show_norm(self.anchor)

    def close(self) -> None:
        """Ends the link, so that the host's `serve` returns."""
        if not self._closed:
            with self._open:
                self._send_order("end")
            self._closed = True
            self._require_untouched()

    def __enter__(self) -> "RemoteLinear":
        return self

    def __exit__(self, *failure: Any) -> None:
        if failure[0] is None:
            self.close()
        else:
            self._closed = True
            self._open.__exit__(*failure)
