"""Keeps arithmetic among constants in a kernel's IR where it overflows. clang would fold it away."""
