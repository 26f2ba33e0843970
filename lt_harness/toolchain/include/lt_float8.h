// The formats of 8-bit floats, for CUDA's types and PyTorch's. As on a GPU, a conversion takes no branch on its value.
#pragma once
#pragma clang system_header

LT_LIBRARY_BEGIN
namespace lt {

// The code after `Largest` is infinity or NaN. Where that is 0x80, the format has no negative zero.
template <int Mantissa, int Bias, uint Largest> struct Float8Format {
  static constexpr bool kOneZero = Largest == 0x7f;
  static constexpr uint kNan = kOneZero ? 0x80 : 0x7f;

  static LT_INLINE float widen(uint code) {
    const uint size = code & 0x7f;
    const float finite = __uint_as_float(size << (23 - Mantissa)) * __uint_as_float(uint(254 - Bias) << 23);
    const uint special = kOneZero ? (code == kNan) * 0x7fc00000u : (size > Largest) * 0x7f800000u;
    return __uint_as_float(__float_as_uint(finite) | special | (code & 0x80) << 24);
  }

  // To nearest, ties to even.
  static LT_INLINE unsigned char narrow(double x, bool saturate) {
    constexpr long kLeastExponent = 1024 - Bias;
    const double size = fmin(fabs(x), 0x1p17);
    const long exponent = max(long(__double_as_longlong(size) >> 52), kLeastExponent);
    // The last bit of this sum is the format's last, so the addition does the rounding.
    const long steps = __double_as_longlong(size + __longlong_as_double((exponent + 52 - Mantissa) << 52)) & 0xff;
    const long finite = min(((exponent - kLeastExponent) << Mantissa) + steps, long(Largest + !saturate));
    const long code = max(finite, (x != x) * long(kNan));
    const long negative = (__double_as_longlong(x) < 0) & (x == x) & (!kOneZero | (code != 0));
    return code | negative << 7;
  }
};
using E4M3 = Float8Format<3, 7, 0x7e>;
using E5M2 = Float8Format<2, 15, 0x7b>;
using E4M3OneZero = Float8Format<3, 8, 0x7f>;
using E5M2OneZero = Float8Format<2, 16, 0x7f>;

}  // namespace lt
LT_LIBRARY_END
