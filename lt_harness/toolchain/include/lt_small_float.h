// A 16-bit float and its pair type, computed in float. cuda_fp16.h and cuda_bf16.h each instantiate this.
#pragma once
#pragma clang system_header

LT_LIBRARY_BEGIN
namespace lt {
// Rounds to odd, so that rounding again to 16 bits gives what one rounding would.
LT_INLINE float for_second_rounding(double x) {
  const float near = x;
  const uint bits = __float_as_uint(near) - (fabs(double(near)) > fabs(x));
  return __uint_as_float(bits | (double(near) != x));
}

// The 16-bit float `nearest` has a sign and a magnitude, so the next one from zero has the next bits.
template <Rounding Mode, class T> LT_INLINE T rounded_small(double exact) {
  T nearest = exact;
  const double magnitude = fabs(double(float(nearest)));
  const bool goes_out = Mode != k_rz && (Mode == k_ru) == (exact > 0);
  nearest.__x += goes_out ? magnitude < fabs(exact) : -int(magnitude > fabs(exact));
  return nearest;
}
}  // namespace lt
LT_LIBRARY_END

// As hidden friends these leave alone a class that only converts to T, such as at::Half. As templates they give way to
// the operators that a PyTorch extension defines for itself, since its build turns CUDA's off.
#define LT_SMALL_FRIEND(Result, T, op) \
  template <class = void> friend LT_INLINE Result operator op(T a, T b) { return Result(float(a) op float(b)); }
#define LT_SMALL_OPERATOR(T, T2, op, name) \
  template <class = void> LT_INLINE T2 operator op(T2 a, T2 b) { return {a.x op b.x, a.y op b.y}; } \
  template <class = void> LT_INLINE T& operator op##=(T& a, T b) { return a = a op b; } \
  template <class = void> LT_INLINE T2& operator op##=(T2& a, T2 b) { return a = a op b; } \
  LT_INLINE T __h##name(T a, T b) { return a op b; }
#define LT_SMALL_ARITHMETIC(T, T2, op, name) \
  LT_SMALL_OPERATOR(T, T2, op, name) \
  LT_INLINE T2 __h##name##2(T2 a, T2 b) { return a op b; } \
  LT_INLINE T __h##name##_rn(T a, T b) { return a op b; } \
  LT_INLINE T2 __h##name##2_rn(T2 a, T2 b) { return a op b; }
// The functions that few kernels call are templates, so that their bodies cost little until they are used.
#define LT_RARE template <class = void> LT_INLINE
#define LT_SMALL_TEST(T, T2, name, result) \
  LT_INLINE bool __h##name(T a, T b) { return result; } \
  LT_INLINE T2 __h##name##2(T2 a, T2 b) { return {T(__h##name(a.x, b.x)), T(__h##name(a.y, b.y))}; } \
  LT_RARE bool __hb##name##2(T2 a, T2 b) { return __h##name(a.x, b.x) && __h##name(a.y, b.y); } \
  LT_RARE uint __h##name##2_mask(T2 a, T2 b) { return 0xffffu * __h##name(a.x, b.x) | 0xffff0000u * __h##name(a.y, b.y); }
// The second also holds if an operand is NaN.
#define LT_SMALL_COMPARISON(T, T2, name, result, opposite) \
  LT_SMALL_TEST(T, T2, name, result) LT_SMALL_TEST(T, T2, name##u, !(opposite))
#define LT_SMALL_SATURATING(T, T2, name) \
  LT_RARE T __h##name##_sat(T a, T b) { return __saturatef(__h##name(a, b)); } \
  LT_RARE T2 __h##name##2_sat(T2 a, T2 b) { return {__h##name##_sat(a.x, b.x), __h##name##_sat(a.y, b.y)}; }
#define LT_SMALL_FUSED(T, T2, suffix, result) \
  LT_RARE T __hfma##suffix(T a, T b, T c) { const float sum = __hfma(a, b, c); return result; } \
  LT_RARE T2 __hfma2##suffix(T2 a, T2 b, T2 c) { return {__hfma##suffix(a.x, b.x, c.x), __hfma##suffix(a.y, b.y, c.y)}; }
#define LT_SMALL_KEEPING_NAN(T, T2, name) \
  LT_RARE T __h##name##_nan(T a, T b) { return a != a ? a : b != b ? b : __h##name(a, b); } \
  LT_RARE T2 __h##name##2_nan(T2 a, T2 b) { return {__h##name##_nan(a.x, b.x), __h##name##_nan(a.y, b.y)}; }
#define LT_SMALL_ROUNDED(T, word, name, From, mode) \
  template <lt::Rounding Mode = lt::k##mode> LT_INLINE T __##name##2##word##mode(From x) { \
    return lt::rounded_small<Mode, T>(x); \
  }
#define LT_SMALL_FROM(T, word, name, From) \
  LT_INLINE T __##name##2##word##_rn(From x) { return x; } \
  LT_SMALL_ROUNDED(T, word, name, From, _rd) LT_SMALL_ROUNDED(T, word, name, From, _ru) \
  LT_SMALL_ROUNDED(T, word, name, From, _rz)
#define LT_SMALL_TO(T, word, name, Integer, mode, whole) \
  template <class Result = Integer> LT_INLINE Result __##word##2##name##mode(T a) { \
    return lt::saturated<Result>(whole(float(a))); \
  }
#define LT_SMALL_INTEGER(T, word, name, Integer) \
  LT_SMALL_FROM(T, word, name, Integer) \
  LT_SMALL_TO(T, word, name, Integer, _rn, rintf) LT_SMALL_TO(T, word, name, Integer, _rz, truncf) \
  LT_SMALL_TO(T, word, name, Integer, _rd, floorf) LT_SMALL_TO(T, word, name, Integer, _ru, ceilf)
#define LT_SMALL_FUNCTION(T, T2, name) \
  LT_INLINE T h##name(T a) { return T(name##f(a)); } \
  LT_INLINE T2 h2##name(T2 a) { return {h##name(a.x), h##name(a.y)}; }

// `word` is the type's name within CUDA's conversion functions.
#define LT_SMALL_FLOAT(T, T2, word, widen, narrow) \
  struct T##_raw { ushort x; }; \
  struct alignas(2) T { \
    ushort __x; \
    T() = default; \
    constexpr T(T##_raw raw) : __x(raw.x) {} \
    LT_INLINE T(float x) : __x(narrow(x)) {} \
    LT_INLINE T(double x) : T(lt::for_second_rounding(x)) {} \
    template <class Integer, class = typename lt::DoubleIf<__is_integral(Integer)>::type> \
    LT_INLINE T(Integer x) : T(float(x)) {} \
    template <class Wrapper, class = decltype(&Wrapper::operator T)> \
    explicit LT_INLINE T(const Wrapper& x) : __x(x.operator T().__x) {} \
    LT_INLINE operator float() const { return widen(__x); } \
    LT_INLINE operator T##_raw() const { return {__x}; } \
    LT_SMALL_FRIEND(T, T, +) LT_SMALL_FRIEND(T, T, -) LT_SMALL_FRIEND(T, T, *) LT_SMALL_FRIEND(T, T, /) \
    LT_SMALL_FRIEND(bool, T, ==) LT_SMALL_FRIEND(bool, T, !=) LT_SMALL_FRIEND(bool, T, <) \
    LT_SMALL_FRIEND(bool, T, <=) LT_SMALL_FRIEND(bool, T, >) LT_SMALL_FRIEND(bool, T, >=) \
  }; \
  struct alignas(4) T2##_raw { ushort x, y; }; \
  struct alignas(4) T2 { \
    T x, y; \
    T2() = default; \
    constexpr T2(T x, T y) : x(x), y(y) {} \
    template <class = void> constexpr T2(const T2##_raw& raw) : x(T##_raw{raw.x}), y(T##_raw{raw.y}) {} \
    LT_INLINE operator T2##_raw() const { return {x.__x, y.__x}; } \
  }; \
  template <> inline constexpr bool lt::kSmallFloat<T> = true; \
  template <> inline constexpr bool lt::kSmallFloat<T2> = true; \
  LT_SMALL_ARITHMETIC(T, T2, +, add) LT_SMALL_ARITHMETIC(T, T2, -, sub) \
  LT_SMALL_ARITHMETIC(T, T2, *, mul) LT_SMALL_OPERATOR(T, T2, /, div) \
  LT_INLINE T2 __h2div(T2 a, T2 b) { return a / b; } \
  LT_SMALL_COMPARISON(T, T2, eq, a == b, a < b || a > b) LT_SMALL_COMPARISON(T, T2, ne, a < b || a > b, a == b) \
  LT_SMALL_COMPARISON(T, T2, lt, a < b, a >= b) LT_SMALL_COMPARISON(T, T2, le, a <= b, a > b) \
  LT_SMALL_COMPARISON(T, T2, gt, a > b, a <= b) LT_SMALL_COMPARISON(T, T2, ge, a >= b, a < b) \
  LT_SMALL_SATURATING(T, T2, add) LT_SMALL_SATURATING(T, T2, sub) LT_SMALL_SATURATING(T, T2, mul) \
  LT_SMALL_FUNCTION(T, T2, exp) LT_SMALL_FUNCTION(T, T2, exp2) LT_SMALL_FUNCTION(T, T2, log) \
  LT_SMALL_FUNCTION(T, T2, log2) LT_SMALL_FUNCTION(T, T2, sqrt) LT_SMALL_FUNCTION(T, T2, rsqrt) \
  LT_SMALL_FUNCTION(T, T2, sin) LT_SMALL_FUNCTION(T, T2, cos) LT_SMALL_FUNCTION(T, T2, tanh) \
  LT_SMALL_FUNCTION(T, T2, floor) LT_SMALL_FUNCTION(T, T2, ceil) LT_SMALL_FUNCTION(T, T2, rint) \
  LT_SMALL_FUNCTION(T, T2, trunc) LT_SMALL_FUNCTION(T, T2, log10) LT_SMALL_FUNCTION(T, T2, exp10) \
  LT_INLINE T operator-(T a) { return T##_raw{ushort(a.__x ^ 0x8000)}; } \
  LT_INLINE T2 operator-(T2 a) { return {-a.x, -a.y}; } \
  LT_INLINE T __hneg(T a) { return -a; } \
  LT_INLINE T2 __hneg2(T2 a) { return -a; } \
  LT_INLINE T __habs(T a) { return T##_raw{ushort(a.__x & 0x7fff)}; } \
  LT_INLINE T2 __habs2(T2 a) { return {__habs(a.x), __habs(a.y)}; } \
  LT_INLINE T hrcp(T a) { return T(1 / float(a)); } \
  LT_RARE T2 h2rcp(T2 a) { return {hrcp(a.x), hrcp(a.y)}; } \
  LT_INLINE T __hmax(T a, T b) { return T(fmaxf(a, b)); } \
  LT_INLINE T __hmin(T a, T b) { return T(fminf(a, b)); } \
  LT_INLINE T2 __hmax2(T2 a, T2 b) { return {__hmax(a.x, b.x), __hmax(a.y, b.y)}; } \
  LT_INLINE T2 __hmin2(T2 a, T2 b) { return {__hmin(a.x, b.x), __hmin(a.y, b.y)}; } \
  LT_INLINE T __hfma(T a, T b, T c) { return T(double(float(a)) * float(b) + float(c)); } \
  LT_INLINE T2 __hfma2(T2 a, T2 b, T2 c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; } \
  LT_INLINE bool __hisnan(T a) { return isnan(float(a)); } \
  LT_RARE T2 __hisnan2(T2 a) { return {T(__hisnan(a.x)), T(__hisnan(a.y))}; } \
  LT_SMALL_KEEPING_NAN(T, T2, max) LT_SMALL_KEEPING_NAN(T, T2, min) \
  LT_SMALL_FUSED(T, T2, _sat, __saturatef(sum)) LT_SMALL_FUSED(T, T2, _relu, sum < 0 ? 0 : sum) \
  LT_RARE T2 __hcmadd(T2 a, T2 b, T2 c) { \
    return {__hfma(-a.y, b.y, __hfma(a.x, b.x, c.x)), __hfma(a.y, b.x, __hfma(a.x, b.y, c.y))}; \
  } \
  LT_INLINE int __hisinf(T a) { return isinf(float(a)) ? (float(a) < 0 ? -1 : 1) : 0; } \
  LT_INLINE float __##word##2float(T a) { return a; } \
  LT_INLINE T __float2##word(float x) { return x; } \
  LT_INLINE T __double2##word(double x) { return x; } \
  LT_SMALL_FROM(T, word, float, float) LT_SMALL_INTEGER(T, word, short, short) LT_SMALL_INTEGER(T, word, ushort, ushort) \
  LT_SMALL_INTEGER(T, word, int, int) LT_SMALL_INTEGER(T, word, uint, uint) \
  LT_SMALL_INTEGER(T, word, ll, long long) LT_SMALL_INTEGER(T, word, ull, unsigned long long) \
  LT_SMALL_TO(T, word, char, signed char, _rz, truncf) LT_SMALL_TO(T, word, uchar, unsigned char, _rz, truncf) \
  LT_INLINE ushort __##word##_as_ushort(T a) { return a.__x; } \
  LT_INLINE short __##word##_as_short(T a) { return a.__x; } \
  LT_INLINE T __ushort_as_##word(ushort bits) { return T##_raw{bits}; } \
  LT_INLINE T __short_as_##word(short bits) { return T##_raw{ushort(bits)}; } \
  LT_INLINE T2 make_##word##2(T x, T y) { return {x, y}; } \
  LT_INLINE T2 __halves2##word##2(T x, T y) { return {x, y}; } \
  LT_INLINE T2 __##word##2##word##2(T a) { return {a, a}; } \
  LT_INLINE T2 __float2##word##2_rn(float x) { return {x, x}; } \
  LT_INLINE T2 __floats2##word##2_rn(float x, float y) { return {x, y}; } \
  LT_INLINE T2 __float22##word##2_rn(float2 a) { return {a.x, a.y}; } \
  LT_INLINE float2 __##word##22float2(T2 a) { return {a.x, a.y}; } \
  LT_INLINE T __low2##word(T2 a) { return a.x; } \
  LT_INLINE T __high2##word(T2 a) { return a.y; } \
  LT_INLINE T2 __low2##word##2(T2 a) { return {a.x, a.x}; } \
  LT_INLINE T2 __high2##word##2(T2 a) { return {a.y, a.y}; } \
  LT_INLINE T2 __lows2##word##2(T2 a, T2 b) { return {a.x, b.x}; } \
  LT_INLINE T2 __highs2##word##2(T2 a, T2 b) { return {a.y, b.y}; } \
  LT_INLINE T2 __lowhigh2highlow(T2 a) { return {a.y, a.x}; } \
  LT_INLINE float __low2float(T2 a) { return a.x; } \
  LT_INLINE float __high2float(T2 a) { return a.y; }
