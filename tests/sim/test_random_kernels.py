"""Random integer kernels give the same values on sim as when they are compiled for the CPU."""

import random
import struct

import numpy as np
import pytest

from lt_harness import sim
from lt_harness.devices.cpu.kernels import load_cpu_kernel
from lt_harness.model.kernels import Kernel

BODIES = 30  # in each compile
THREADS = 64
TYPES = ["bool", *(f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64))]
VARIABLES = "abcd"
EDGES = [sign * 2**bits + near for bits in (0, 7, 8, 15, 16, 31, 32, 62) for sign in (1, -1) for near in (-1, 0, 1)]
WRAPS = {"unsigned-wrap", "narrowing"}


class Generator:
    """Writes C++ that wraps and narrows freely, but does nothing undefined."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def expression(self, depth=2):
        pick = self.random.choice
        if depth == 0:
            return pick([*VARIABLES, *VARIABLES, f"{pick(EDGES)}ll"])
        x, y, z = (self.expression(depth - 1) for _ in range(3))
        bits = pick([32, 64])
        unsigned, signed, half = f"uint{bits}_t", f"int{bits}_t", f"int{bits // 2}_t"
        either = pick([unsigned, signed])
        forms = [
            f"{unsigned}({x}) {pick('+-*&|^')} {unsigned}({y})",
            f"{signed}({half}({x})) {pick('+-*')} {half}({y})",
            f"{either}({x}) {pick('/%')} {either}({pick('+-')}(2 + {half}(uint8_t({y}))))",
            f"{unsigned}({x}) << ({y} & {bits - 1})",
            f"{either}({x}) >> ({y} & {bits - 1})",
            f"{either}({x}) {pick(['<', '<=', '>', '>=', '==', '!='])} {either}({y})",
            f"{pick(['min', 'max'])}({either}({x}), {either}({y}))",
            f"{pick(['__popc', '__clz', '__brev', '__ffs', '__popcll', '__clzll'])}({x})",
            f"static_cast<{pick(TYPES)}>({x})",
            f"{x} {pick(['&&', '||'])} {y}",
            f"{x} ? {either}({y}) : {either}({z})",
            f"uint64_t({x}) & ~{pick([3, 31])}u",
            f"table[{x} & 3]",
        ]
        return f"({pick(forms)})"

    def statement(self, depth=2):
        first, second = self.random.sample(VARIABLES, 2)
        value = self.expression()
        if depth == 0:
            forms = [f"{first} = {value};"] * 3
            forms.append(f"table[{second} & 3] = {value};")
            forms.append(f"{{ auto old = {first}; {first} = {second}; {second} = old; }}")
            return self.random.choice(forms)
        one, other = self.statement(depth - 1), self.statement(depth - 1)
        leave = self.random.choice(["break", "continue"])
        forms = [
            f"{one} {other}",
            f"if ({value} & 1) {{ {one} }} else {{ {other} }}",
            f"for (int i = 0, n = {value} & 7; i < n; ++i) {{ {one} if ({first} & 1) {leave}; {other} }}",
            f"switch (int({value} & 3)) {{ case 0: {{ {one} }} case 2: {{ {other} }} break; default: {first} = 1; }}",
        ]
        return self.random.choice(forms)

    def body(self):
        lines = [f"{self.random.choice(TYPES)} {name} = x[{number}];" for number, name in enumerate(VARIABLES)]
        lines.append(f"{self.random.choice(TYPES)} table[4] = {{}};")
        lines += [f"table[{number}] = x[{number}] >> 3;" for number in range(4)]
        lines += [self.statement(), self.statement(), self.statement(depth=0)]
        lines += [f"y[{number}] = {name};" for number, name in enumerate(VARIABLES)]
        return "\n".join(lines)

    def inputs(self):
        def value():
            return self.random.choice([self.random.choice(EDGES), self.random.randrange(-(2**63), 2**63)])

        return np.array([[value() for _ in VARIABLES] for _ in range(THREADS)], np.int64)


def source_of(bodies):
    cases = "".join(f"case {number}: {{\n{body}\n}} break;\n" for number, body in enumerate(bodies))
    return f"""#include <cstdint>
__global__ void k(const int64_t* x, int64_t* y, int body) {{
  x += {len(VARIABLES)} * threadIdx.x;
  y += {len(VARIABLES)} * threadIdx.x;
  switch (body) {{\n{cases}}}
}}"""


def arguments(x_address, y_address, body):
    return [struct.pack("Q", x_address), struct.pack("Q", y_address), struct.pack("i", body)]


@pytest.mark.parametrize("seed", [0, 1])
def test_sim_computes_what_the_cpu_does(tmp_path, seed):
    generator = Generator(seed)
    bodies = [generator.body() for _ in range(BODIES)]
    (tmp_path / "k.cu").write_text(source_of(bodies))
    kernel = Kernel(tmp_path / "k.cu", "k")
    native, program = load_cpu_kernel(kernel, "int64", serial=False), sim.load_program(kernel, "int64")
    grid, block = (1, 1, 1), (THREADS, 1, 1)

    for number, body in enumerate(bodies):
        x = generator.inputs()
        expected, actual = np.full_like(x, 12345), np.full_like(x, 54321)
        native.run(grid, block, 0, arguments(x.ctypes.data, expected.ctypes.data, number), 1)
        x_buffer, y_buffer = (sim.VirtualBuffer.over(array.ctypes.data, x.size, x.dtype) for array in (x, actual))
        packed = arguments(x_buffer.address, y_buffer.address, number)
        launch = sim.PackedLaunch(program, grid, block, packed, widens_overflows=False)
        outcome = sim.simulate(launch, sim.Goal.VALUES, seed=0)
        assert {finding.kind for finding in outcome.findings} <= WRAPS, body
        np.testing.assert_array_equal(actual, expected, body)
