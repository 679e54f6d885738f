"""PyTorch: a host's linear layer under the guest's network, and encrypted state dicts."""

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
