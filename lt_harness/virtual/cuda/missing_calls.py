"""Gives a body to each function of CUDA or PyTorch that the virtual GPU lacks, so that only a call of it matters."""

import re

from lt_harness.virtual.cuda.hooks import HookConstants

_DECLARED = r"^declare ({}.*(@{})\(.*?\))(?: unnamed_addr)?(?: #\d+)?$"
# include/ declares CUDA's calls as hidden. Nearly all return a status, so the program can go on after one.
_WITH_STATUS = re.compile(_DECLARED.format("hidden i32 ", r"(?:cu|nvrtc)\w+"), re.MULTILINE)
# These are the rest, and the parts of PyTorch that need a GPU. A body in pytorch.cpp takes the place of a weak one.
_WITHOUT_STATUS = (
    re.compile(_DECLARED.format("hidden ", r"(?:cu|nvrtc)\w+"), re.MULTILINE),
    re.compile(
        _DECLARED.format("", r"_ZNK?(?:3c104cuda|2at4cuda|2at17CUDAGenerator|2at6detail\d+empty\w*_cuda)\w*"),
        re.MULTILINE,
    ),
)


def with_missing_calls(code: str, constants: HookConstants) -> str:
    def refusal(declared: re.Match[str]) -> str:
        report = f"%status = call i32 @lt_missing_call(ptr {constants.text(declared[2][1:])})"
        return f"define weak {declared[1]} {{\n  {report}\n  ret i32 %status\n}}"

    def ending(declared: re.Match[str]) -> str:
        report = f"call void @lt_unsupported(ptr {constants.text(declared[2][1:])})"
        return f"define weak {declared[1]} {{\n  {report}\n  unreachable\n}}"

    code = _WITH_STATUS.sub(refusal, code)
    for pattern in _WITHOUT_STATUS:
        code = pattern.sub(ending, code)
    return code
