"""Patterns for the parts of C++ source that are not code. They mean the same under any flags."""

COMMENT = r"//[^\n]*|/\*(?s:.*?)\*/"
STRING = r'"(?:\\(?s:.)|[^"\\\n])*"'
