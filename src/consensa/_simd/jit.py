from consensa._jit import kernel

__all__ = ["kernel"]
