"""Checks what users bring as it is, and gives one verdict: launch files, and drafts of them."""
