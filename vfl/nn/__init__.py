"""PyTorch: a host's linear layer under the guest's network, and encrypted state dicts.

It needs `pip install torch`. The layer's outputs come in the clear, and in time show the host's
columns. Its gradient goes back encrypted.

To average whole models without showing any one of them, each client calls `encrypt_state_dict`, a
server calls `sum_state_dicts`, and the key's holder calls `decrypt_state_dict`.
"""

try:
    from vfl.nn.host import serve
    from vfl.nn.layer import RemoteLinear
    from vfl.nn.state_dicts import decrypt_state_dict, encrypt_state_dict, sum_state_dicts
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError(
        "vfl.nn needs PyTorch. Run: pip install torch", name="torch"
    ) from None

__all__ = ["RemoteLinear", "decrypt_state_dict", "encrypt_state_dict", "serve", "sum_state_dicts"]
