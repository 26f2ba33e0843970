"""Overflow among constants, which clang folds: in an expression, in an inlined function, or in an initialiser."""

import pytest
from launches import int64_verdict_of, write_launch

SIGNED, UNSIGNED = "signed-overflow", "unsigned-wrap"
AREA = "__device__ {0} area({0} a, {0} b) {{ return a * b; }}  // here"

# What stands before the kernel, and its body. With a side of 70,000, the line that ends in `here` overflows.
PRODUCTS = {
    "macros": (SIGNED, "", "int64_t plane = SIDE * SIDE;  // here\n y[plane] = 1;"),
    "inlined": (SIGNED, AREA.format("int"), "y[area(SIDE, SIDE)] = 1;"),
    "local const": (SIGNED, "", "const int64_t plane = SIDE * SIDE;  // here\n y[plane] = 1;"),
    "const as a float": (SIGNED, "const int64_t P = SIDE * SIDE;  // here", "y[0] = 1.f / P;"),
    "const from a const": (
        SIGNED,
        "const int64_t P = SIDE * SIDE;  // here\nconst int64_t Q = P + 1;",
        "y[blockIdx.x *\n Q] = 1;",
    ),
    "unsigned": (UNSIGNED, "constexpr unsigned U = SIDE;", "y[U * U] = 1;  // here"),
    "unsigned inlined": (UNSIGNED, AREA.format("unsigned"), "y[area(SIDE, SIDE)] = 1;"),
    "unsigned sum": (UNSIGNED, "constexpr unsigned U = SIDE * 30000u;", "y[U + U + U] = 1;  // here"),
    "unsigned sum of halves": (UNSIGNED, "constexpr unsigned U = SIDE * 40000u;", "y[U + U] = 1;  // here"),
    "constexpr": (
        UNSIGNED,
        "namespace n { constexpr unsigned U = SIDE; constexpr size_t P = U * U; }  // here",
        "y[blockIdx.x * n::P / 2] = 1;",
    ),
    "constexpr function": (
        UNSIGNED,
        "constexpr unsigned area(unsigned a) { return a * a; }  // here",
        "constexpr unsigned plane = area(SIDE);\n y[plane / 4] = 1;",
    ),
    "template parameter": (
        UNSIGNED,
        "template <unsigned N> __device__ size_t at(int i) {\n constexpr unsigned p = N * N;  // here\n"
        " return size_t(i) * p; }",
        "y[at<2>(0) + at<SIDE>(blockIdx.x)] = 1;",
    ),
    "static member": (
        UNSIGNED,
        "template <unsigned N> struct Tile { static constexpr unsigned size = N * N; };  // here",
        "y[Tile<SIDE>::size] = 1;",
    ),
    "bytes": (
        UNSIGNED,
        "constexpr unsigned U = SIDE;\nconstexpr size_t kBytes = U * U * sizeof(float);  // here",
        "reinterpret_cast<char*>(y)[blockIdx.x * kBytes] = 1;",
    ),
    "narrowed": ("narrowing", "constexpr int64_t N = 1LL * SIDE * SIDE;", "int i = N;  // here\n y[i] = 1;"),
    "narrowed template parameter": (
        "narrowing",
        "template <int64_t N> __device__ int at(int i) { int first = N; return first + i; }  // here",
        "y[at<1LL * SIDE * SIDE>(blockIdx.x)] = 1;",
    ),
    "shifted": (UNSIGNED, "constexpr unsigned U = SIDE;", "y[U << 16] = 1;  // here"),
    "enumerator": (UNSIGNED, "enum : unsigned { kPlane = 1u * SIDE * SIDE };  // here", "y[kPlane] = 1;"),
    "among host code": (
        UNSIGNED,
        "#include <missing.h>\nconstexpr unsigned U = SIDE;\nconstexpr size_t P = U * U;  // here\nvoid f() { g(); }",
        "y[P] = 1;",
    ),
}
DELIBERATE = {
    "masks": ("constexpr unsigned ALL = 0u - 1;", "if (TID < 0u - 1 && TID < ALL) y[TID & ~0u & ~(1u << 31)] = 1;"),
    "key schedule": (
        "constexpr unsigned W = 0x9E3779B9u; constexpr unsigned W2 = 2 * W, W3 = W2 + W;",
        "unsigned h = (blockIdx.x ^ W2) * 0xD2511F53u; h ^= W3; h ^= W + W; y[h % 7] = 1;",
    ),
    "words of a seed": (
        "constexpr uint64_t S = 0x9E3779B97F4A7C15, T = 12345678901; constexpr unsigned M = ~0u << 4;",
        "y[(uint32_t(S) ^ uint32_t(S >> 32) ^ (blockIdx.x & M)) % 7] = 1; y[uint32_t(T) & 7] = 1;",
    ),
    "hashed seed": (
        "__device__ unsigned mix(unsigned h) { h *= 0x9E3779B1u; h ^= h >> 15; return h * 0x85EBCA6Bu; }",
        "y[(mix(42) ^ blockIdx.x) % 7] = 1;",
    ),
    "never reached": (
        "#define H 65536\nconst int64_t P = H * H;\n__global__ void other(float* y) { y[P] = H * H; }\n"
        + AREA.format("int"),
        "y[0] = 1; if (blockIdx.x > 5) y[P + area(H, H) + H * H] = 2;",
    ),
}


def findings(folder, opening, body):
    source = f"{opening}\n__global__ void k(float* y) {{\n{body}\n}}\n"
    verdict = int64_verdict_of(write_launch(folder, source, 2, 1, "f32[10000000000] inout", {}))
    return [located.finding for located in verdict.findings]


@pytest.mark.parametrize("name", PRODUCTS)
def test_an_overflow_among_constants_is_found_at_its_line(tmp_path, name):
    kind, opening, body = PRODUCTS[name]
    (finding,) = findings(tmp_path, f"#define SIDE 70000\n{opening}", body)
    assert finding.kind == kind
    assert finding.place.text.endswith("// here")


@pytest.mark.parametrize("name", PRODUCTS)
def test_constants_that_fit_are_clean(tmp_path, name):
    _, opening, body = PRODUCTS[name]
    assert findings(tmp_path, f"#define SIDE 46340\n{opening}", body) == []


@pytest.mark.parametrize("name", DELIBERATE)
def test_deliberate_or_unreached_constant_arithmetic_is_clean(tmp_path, name):
    assert findings(tmp_path, *DELIBERATE[name]) == []
