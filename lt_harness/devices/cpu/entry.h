// Follows a kernel's source on cpu, and exports what the runtime and cpu_kernel.py look for.

namespace lt {

template <class T> LT_INLINE T argument(const char* packed) {
  struct Bytes { char bytes[sizeof(T)]; };
  return __builtin_bit_cast(T, *reinterpret_cast<const Bytes*>(packed));
}

template <class Size, Size... Numbers> struct Sequence {};

template <class... Parameters> constexpr size_t offset_of(size_t number) {
  const size_t sizes[] = {sizeof(Parameters)..., 0};
  size_t offset = 0;
  while (number) offset += sizes[--number];
  return offset;
}

template <class... Parameters, size_t... Numbers>
LT_INLINE void call(void (*kernel)(Parameters...), const char* packed, Sequence<size_t, Numbers...>) {
  kernel(argument<Parameters>(packed + Is<offset_of<Parameters...>(Numbers)>::value)...);
}

template <class... Parameters> LT_INLINE void call(void (*kernel)(Parameters...), const char* packed) {
  call(kernel, packed, __make_integer_seq<Sequence, size_t, sizeof...(Parameters)>());
}

template <unsigned long long... Values> const unsigned long long* listed(Codes<Values...>) {
  static const unsigned long long list[] = {sizeof...(Values), Values...};
  return list;
}

}  // namespace lt

#pragma GCC visibility push(default)
extern "C" {
void lt_thread(const char* packed) { lt::call(lt_kernel, packed); }
const unsigned long long* lt_signature() { return lt::listed(lt::Signature<decltype(+lt_kernel)>::codes()); }
}
#pragma GCC visibility pop

// The linker points every `extern __shared__` array here, and drops it if there is none.
extern "C" {
alignas(128) thread_local char lt_dynamic_shared[LT_MOST_SHARED_BYTES];
}
