"""Inline PTX, lowered to sim's IR."""
