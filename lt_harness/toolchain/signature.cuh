// Describes a kernel's parameters as integers, for NVRTC and clang alike. model/signatures.py decodes them.
#pragma once

struct __half;
struct __nv_bfloat16;

namespace lt {

enum Kind { kSigned, kUnsigned, kFloat, kBfloat, kBool, kStruct, kVoid };
constexpr unsigned long long kPointer = 16, kConst = 32;

constexpr unsigned long long code(Kind kind, unsigned long long size) { return size << 8 | kind; }

template <class T, bool = __is_class(T) || __is_union(T), bool = __is_enum(T)>
struct Code {
  static constexpr unsigned long long value = code(T(0.5) != T(0) ? kFloat
                                                   : T(-1) < T(0) ? kSigned
                                                                  : kUnsigned,
                                                   sizeof(T));
};
template <unsigned long long Value> struct Is {
  static constexpr unsigned long long value = Value;
};
template <class T> struct Code<T, true, false> : Is<code(kStruct, sizeof(T))> {};
template <class T> struct Code<T, false, true> : Is<code(kSigned, sizeof(T))> {};
template <> struct Code<bool> : Is<code(kBool, 1)> {};
template <> struct Code<void> : Is<code(kVoid, 1)> {};
template <> struct Code<__half, true, false> : Is<code(kFloat, 2)> {};
template <> struct Code<__nv_bfloat16, true, false> : Is<code(kBfloat, 2)> {};

template <class T> struct Pointee : Code<T> {};
template <class T> struct Pointee<T*> : Is<code(kUnsigned, sizeof(T*))> {};
template <class T> struct Pointee<const T> : Is<Pointee<T>::value | kConst> {};
template <class T> struct Pointee<volatile T> : Pointee<T> {};
template <class T> struct Pointee<const volatile T> : Pointee<const T> {};
template <class T> struct Code<T*, false, false> : Is<Pointee<T>::value | kPointer> {};

template <unsigned long long... Values> struct Codes {};

template <class Function> struct Signature;
template <class... Parameters> struct Signature<void (*)(Parameters...)> {
  using codes = Codes<Code<Parameters>::value...>;
};

}  // namespace lt
