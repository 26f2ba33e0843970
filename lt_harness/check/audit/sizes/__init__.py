"""Finds and sets the sizes of a test that was written with no thought of an audit.

`rewriting.py` compiles test code again, with calls of `hooks.py` at the places that `literals.py` and `control.py`
choose. The library's own code is left as it is.
"""
