// Atomics, fences and cache hints.

#ifdef LT_SIM
// Marks the sum of an atomicAdd, so that sim can watch it as a counter.
extern "C" int lt_count_signed(void* counter, int old, int amount);
extern "C" uint lt_count_unsigned(void* counter, uint old, uint amount);
extern "C" float lt_count_in_float(void* counter, float old);
#endif

namespace lt {

template <int Bytes> struct Word;
template <> struct Word<1> : Same<unsigned char> {};
template <> struct Word<2> : Same<ushort> {};
template <> struct Word<4> : Same<uint> {};
template <> struct Word<8> : Same<ulong> {};

// Replaces *address by change(*address) in one step, and returns the old value.
template <class T, class Change> LT_INLINE T update(T* address, Change change) {
  using Bits = typename Word<sizeof(T)>::type;
  Bits* word = reinterpret_cast<Bits*>(address);
  Bits old = __atomic_load_n(word, __ATOMIC_RELAXED);
#if defined(LT_SIM) && defined(__CUDA_ARCH__)  // sim never switches threads here
  __atomic_store_n(word, bit_cast<Bits>(T(change(bit_cast<T>(old)))), __ATOMIC_RELAXED);
#else
  while (!__atomic_compare_exchange_n(word, &old, bit_cast<Bits>(T(change(bit_cast<T>(old)))), true, __ATOMIC_RELAXED,
                                      __ATOMIC_RELAXED)) {}
#endif
  return bit_cast<T>(old);
}

template <class T> constexpr bool kInt32 = kAmong<T, int, uint>;
template <class T> constexpr bool kAtomicInteger = kInt32<T> || kAmong<T, long long, unsigned long long>;
template <class T>
constexpr bool kHasAtomicAdd = kInt32<T> || kSmallFloat<T> || kAmong<T, unsigned long long, float, double>;
template <class T>
constexpr bool kHasCachedLoad = (__is_arithmetic(T) && !kAmong<T, bool, long double>) || kSmallFloat<T> ||
                                kAmong<T, char2, char4, uchar2, uchar4, short2, short4, ushort2, ushort4, int2, int4,
                                       uint2, uint4, longlong2, ulonglong2, float2, float4, double2>;

}  // namespace lt

#define LT_ATOMIC(name, result, has_overload, types) \
  template <class T> \
  LT_INLINE T name(T* address, lt::Exactly<T> value) LT_ONLY_IF((has_overload), "CUDA's " #name " takes only " types) { \
    return lt::update(address, [=](T old) { return result; }); \
  }
#define LT_INTEGERS "int, unsigned, long long and unsigned long long. int64_t and size_t are long, so cast their pointers"
LT_ATOMIC(atomicAdd, old + value, lt::kHasAtomicAdd<T>,
          "int, unsigned, unsigned long long and floats. For a 64-bit integer, which index_t is in the int64 build, "
          "cast the pointer to unsigned long long*: the sum is the same. To serve both builds, cast it to "
          "std::make_unsigned_t<index_t>*, from <type_traits>")
LT_ATOMIC(atomicSub, old - value, lt::kInt32<T>, "int and unsigned. For other types, atomicAdd the negated value")
LT_ATOMIC(atomicExch, value, (lt::kInt32<T> || lt::kAmong<T, unsigned long long, float>),
          "int, unsigned, unsigned long long and float. Cast the pointer to the integer of the same size")
LT_ATOMIC(atomicMin, value < old ? value : old, lt::kAtomicInteger<T>, LT_INTEGERS ". For floats, loop over atomicCAS")
LT_ATOMIC(atomicMax, old < value ? value : old, lt::kAtomicInteger<T>, LT_INTEGERS ". For floats, loop over atomicCAS")
LT_ATOMIC(atomicAnd, old & value, lt::kAtomicInteger<T>, LT_INTEGERS)
LT_ATOMIC(atomicOr, old | value, lt::kAtomicInteger<T>, LT_INTEGERS)
LT_ATOMIC(atomicXor, old ^ value, lt::kAtomicInteger<T>, LT_INTEGERS)
LT_ATOMIC(atomicInc, old >= value ? 0 : old + 1, __is_same(T, uint), "unsigned. For a wider counter, use atomicAdd")
LT_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1, __is_same(T, uint),
          "unsigned. For a wider counter, use atomicAdd")
template <class T>
LT_INLINE T atomicCAS(T* address, lt::Exactly<T> expected, lt::Exactly<T> value)
    LT_ONLY_IF((lt::kInt32<T> || lt::kAmong<T, ushort, unsigned long long>),
               "CUDA's atomicCAS takes only int, unsigned, unsigned short and unsigned long long. "
               "Cast the pointer to the one of the same size") {
  return lt::update(address, [=](T old) { return old == expected ? value : old; });
}
#ifdef LT_SIM
LT_INLINE int atomicAdd(int* address, int value) {
  return lt::update(address, [=](int old) { return lt_count_signed(address, old, value); });
}
LT_INLINE uint atomicAdd(uint* address, uint value) {
  return lt::update(address, [=](uint old) { return lt_count_unsigned(address, old, value); });
}
LT_INLINE uint atomicInc(uint* address, uint limit) {  // with no limit to speak of, it is a counter
  return __builtin_constant_p(limit) && limit == ~0u ? atomicAdd(address, 1) : atomicInc<uint>(address, limit);
}
LT_INLINE float atomicAdd(float* address, float value) {
  if (__builtin_constant_p(value) && value == 1) {
    return lt::update(address, [=](float old) { return lt_count_in_float(address, old); });
  }
  return lt::update(address, [=](float old) { return old + value; });
}
LT_INLINE void __threadfence() {}
#else
LT_INLINE int atomicAdd(int* address, int value) { return __atomic_fetch_add(address, value, __ATOMIC_RELAXED); }
LT_INLINE uint atomicAdd(uint* address, uint value) { return __atomic_fetch_add(address, value, __ATOMIC_RELAXED); }
LT_INLINE void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
#endif
#define atomicAdd_block atomicAdd
#define atomicAdd_system atomicAdd
#define atomicSub_block atomicSub
#define atomicSub_system atomicSub
#define atomicExch_block atomicExch
#define atomicExch_system atomicExch
#define atomicMin_block atomicMin
#define atomicMin_system atomicMin
#define atomicMax_block atomicMax
#define atomicMax_system atomicMax
#define atomicAnd_block atomicAnd
#define atomicAnd_system atomicAnd
#define atomicOr_block atomicOr
#define atomicOr_system atomicOr
#define atomicXor_block atomicXor
#define atomicXor_system atomicXor
#define atomicInc_block atomicInc
#define atomicInc_system atomicInc
#define atomicDec_block atomicDec
#define atomicDec_system atomicDec
#define atomicCAS_block atomicCAS
#define atomicCAS_system atomicCAS
LT_INLINE void __threadfence_block() {}
LT_INLINE void __threadfence_system() { __threadfence(); }

#define LT_CACHED(name) \
  LT_ONLY_IF(lt::kHasCachedLoad<T>, "CUDA's " #name " takes only numbers, and vectors of 2 or 4 within 16 bytes")
#define LT_LOAD(name) template <class T> LT_INLINE T name(const T* address) LT_CACHED(name) { return *address; }
LT_LOAD(__ldg) LT_LOAD(__ldca) LT_LOAD(__ldcg) LT_LOAD(__ldcs) LT_LOAD(__ldlu) LT_LOAD(__ldcv)
#define LT_STORE(name) \
  template <class T> LT_INLINE void name(T* address, lt::Exactly<T> value) LT_CACHED(name) { *address = value; }
LT_STORE(__stwb) LT_STORE(__stcg) LT_STORE(__stcs) LT_STORE(__stwt)

LT_INLINE void __nanosleep(unsigned) {}

LT_UNLESS_LIBC(
LT_INLINE void* memcpy(void* to, const void* from, size_t bytes) { return __builtin_memcpy(to, from, bytes); }
LT_INLINE void* memset(void* to, int byte, size_t bytes) { return __builtin_memset(to, byte, bytes); }
)
