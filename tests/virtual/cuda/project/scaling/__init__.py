from scaling import _C  # noqa: F401
