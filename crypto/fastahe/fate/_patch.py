"""The changes to FATE: where it makes its keys, what its unpicklers may load, and a context that
tells the cipher which model it serves.
"""

import functools
import importlib
from types import ModuleType
from typing import Any

from fastahe._errors import UsageError
from fastahe.fate._context import MODEL, Model

# What may arrive from another party. A secret key may not.
_RECEIVED = {
    "fastahe.fate._evaluator": {"Evaluator"},
    "fastahe.fate._keys": {"Coder", "PublicKey"},
    "fastahe.fate._vector": {"Vector"},
}
_SWAPPED_KINDS = ("paillier", "ou")
# The length of a Paillier key that is as strong.
_KEY_SIZE = 3072
# The classes in fate.arch.protocol.mpc.nn.sshe that make keys, which each does as it is built.
_SECRET_SHARED = {
    "linr_layer": ("SSHELinearRegressionLayer", "SSHELinearRegressionLossLayer"),
    "lr_layer": ("SSHELogisticRegressionLayer", "SSHELogisticRegressionLossLayer"),
    "nn_layer": ("SSHENeuralNetworkAggregator",),
}
# The classes of fate.ml.glm that encrypt. They do so in `fit`, and never in a worker.
_REGRESSIONS = {
    "CoordinatedLRModuleGuest": Model.REGRESSION,
    "CoordinatedLRModuleHost": Model.REGRESSION_HOST,
    "CoordinatedLinRModuleGuest": Model.REGRESSION,
    "CoordinatedLinRModuleHost": Model.REGRESSION_HOST,
}


def require_supported(core: str = "fate.arch") -> None:
    try:
        version = "1" if core == "fate_arch" else importlib.import_module("fate").__version__
    except (ModuleNotFoundError, AttributeError):
        version = "missing"
    if version.split(".")[:2] != ["2", "2"]:
        raise UsageError(
            f"fastahe can swap the cipher of FATE 2.2 only, and the FATE here is {version}. "
            "Run: pip install pyfate==2.2.0 'pandas<3'"
        )


def patch() -> None:
    require_supported()
    from fate.arch.computing.serdes._restricted_serdes import Whitelist
    from fate.arch.context._cipher import PHECipherBuilder
    from fate.arch.federation.api._serdes import TableRemotePersistentUnpickler

    stock = PHECipherBuilder.setup
    if getattr(stock, "is_fastahe", False):
        return

    @functools.wraps(stock)
    def setup(builder: Any, options: dict[str, Any] | None = None) -> Any:
        if (options or {}).get("kind", builder.kind) not in _SWAPPED_KINDS:
            return stock(builder, options)
        if MODEL.get() is Model.SECRET_SHARED:
            raise UsageError(
                "FATE's secret-shared (SSHE) models encrypt full-width shares, which fastahe "
                "cannot decrypt. Use the coordinated model, or run this one without fastahe."
            )
        return _new_cipher()

    setup.is_fastahe = True  # type: ignore[attr-defined]
    PHECipherBuilder.setup = setup
    for_messages = TableRemotePersistentUnpickler._TableRemotePersistentUnpickler__ALLOW_CLASSES
    for allowed in (for_messages, Whitelist.deserialize_whitelist):
        allowed.update({module: set(names) for module, names in _RECEIVED.items()})
    for name, classes in _SECRET_SHARED.items():
        layers = importlib.import_module(f"fate.arch.protocol.mpc.nn.sshe.{name}")
        for each in classes:
            _set_context(getattr(layers, each), "__init__", Model.SECRET_SHARED)


def patch_regressions(glm: ModuleType) -> None:
    """Apart from `patch`, since `fate.ml.glm` takes seconds to import, and trees do without it."""
    for each, model in _REGRESSIONS.items():
        _set_context(getattr(glm, each), "fit", model)


def _set_context(owner: type, method: str, model: Model) -> None:
    stock = getattr(owner, method)

    @functools.wraps(stock)
    def in_context(*arguments: Any, **options: Any) -> Any:
        token = MODEL.set(model)
        try:
            return stock(*arguments, **options)
        finally:
            MODEL.reset(token)

    setattr(owner, method, in_context)


def _new_cipher() -> Any:
    from fate.arch.context import PHECipher
    from fate.arch.tensor.phe import PHETensorCipher

    from fastahe.fate._evaluator import Evaluator
    from fastahe.fate._keys import Coder, generate

    public, secret = generate()
    coder, evaluator = Coder(), Evaluator()
    return PHECipher(
        kind=public.key.backend,
        key_size=_KEY_SIZE,
        pk=public,
        sk=secret,
        evaluator=evaluator,
        coder=coder,
        tensor_cipher=PHETensorCipher.from_raw_cipher(public, coder, secret, evaluator),
        can_support_negative_number=True,
        can_support_squeeze=False,
        can_support_pack=True,
    )
