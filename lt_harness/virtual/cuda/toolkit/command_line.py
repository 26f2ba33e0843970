"""Reads a command line of nvcc or g++: what it is asked to do, with which files."""

import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from lt_harness.virtual.cuda.flags import SOURCE_SUFFIXES

_LONG_NAMES = {
    "--output-file": "-o",
    "--x": "-x",
    "--library": "-l",
    "--library-path": "-L",
    "--linker-options": "-Xlinker",
    "--compiler-options": "-Xcompiler",
    "--dependency-output": "-MF",
    "--dependency-target-name": "-MT",
    "--options-file": "-optf",
    "--compile": "-c",
    "--device-c": "-c",
    "--device-w": "-c",
    "-dc": "-c",
    "-dw": "-c",
    "--device-link": "-dlink",
    "--generate-dependencies": "-M",
    "--generate-dependencies-with-compile": "-MD",
    "--generate-nonsystem-dependencies-with-compile": "-MD",
    "--preprocess": "-E",
    "--verbose": "-v",
    "--version": "-V",
    "-MMD": "-MD",
    "-MM": "-M",
    "-MQ": "-MT",
    **{f"--{name}": f"-{name}" for name in ("shared", "lib", "ptx", "cubin", "fatbin")},
}
_WITH_VALUES = (
    "-o -x -l -L -I -D -U -MF -MT -optf -isystem -iquote -idirafter -include -Xlinker -Xcompiler -Xptxas -Xcudafe "
    "-Xfatbin -Xnvlink -Xarchive -Xassembler -Xpreprocessor -gencode -arch -code -ccbin -std -rdc --generate-code "
    "--gpu-architecture --gpu-code --compiler-bindir --include-path --system-include --pre-include --define-macro "
    "--undefine-macro --keep-dir --ptxas-options -cudart --cudart -z -u -T"
)
_ONLY_FOR_GXX = ("-Wl,", "-fopenmp", "-rdynamic")


@dataclass
class CommandLine:
    words: list[str]  # with those of its files of options
    switches: set[str] = field(default_factory=set)
    values: dict[str, str] = field(default_factory=dict)
    sources: list[Path] = field(default_factory=list)
    linking: list[str] = field(default_factory=list)  # for g++, in their order
    for_host: list[str] = field(default_factory=list)  # what nvcc is to hand to g++

    @classmethod
    def read(cls, given: Iterable[str], is_nvcc: bool) -> "CommandLine":
        line = cls(list(_expanded(iter(given))))
        for name, value in _options(iter(line.words)):
            if not name:
                line._add_file(value)
            elif name in ("-l", "-L"):
                line.linking += [name + each for each in (value.split(",") if is_nvcc else [value])]
            elif name == "-Xlinker":
                parts = value.replace(",", " ").split() if is_nvcc else [value]
                line.linking += [word for part in parts for word in ("-Xlinker", part)]
            elif name == "-Xcompiler":
                parts = value.split() if "-Wl" in value else value.replace(",", " ").split()
                line.linking += [part for part in parts if part.startswith(_ONLY_FOR_GXX)]
                line.for_host += parts
                line.switches.update({"-shared"}.intersection(parts))
            elif name in ("-z", "-u", "-T"):
                line.linking += [name, value]
            elif name.startswith(_ONLY_FOR_GXX):
                line.linking.append(name)
            elif value:
                line.values[name] = value
            else:
                line.switches.add(name)
        return line

    def _add_file(self, word: str) -> None:
        is_object = word.endswith((".o", ".a", ".so")) or ".so." in word
        if word.endswith(SOURCE_SUFFIXES) or ("-x" in self.values and not is_object and Path(word).is_file()):
            self.sources.append(Path(word))
        elif is_object or Path(word).is_file():  # any other is the value of an option that makes no difference
            self.linking.append(word)


def _expanded(words: Iterator[str]) -> Iterator[str]:
    for word in words:
        name, _, value = word.partition("=")
        if _LONG_NAMES.get(name, name) == "-optf":
            files = (value or next(words, "")).split(",")
        elif word.startswith("@") and Path(word[1:]).is_file():
            files = [word[1:]]
        else:
            yield word
            continue
        for file in files:
            yield from _expanded(iter(shlex.split(Path(file).read_text(errors="surrogateescape"))))


def _options(words: Iterator[str]) -> Iterator[tuple[str, str]]:
    """Yields each option by its short name, with its value. A file has no name."""
    for word in words:
        spelled, equals, value = word.partition("=")
        name = _LONG_NAMES.get(spelled, spelled)
        if not word.startswith("-"):
            yield "", word
        elif name in _WITH_VALUES.split():
            yield name, value if equals else next(words, "")
        elif word.startswith(("-l", "-L", "-x", "-o")) and name not in ("-lib", "-lineinfo", "-lto", "-odir"):
            yield word[:2], word[2:]
        else:
            yield word if word.startswith(_ONLY_FOR_GXX) else name, ""
