// Atomics, fences and cache hints.

#ifdef LT_SIM
// Marks the sum of an atomicAdd, so that sim can watch it as a counter.
extern "C" int lt_count_signed(void* counter, int old, int amount);
extern "C" uint lt_count_unsigned(void* counter, uint old, uint amount);
extern "C" float lt_count_in_float(void* counter, float old);
#endif

namespace lt {

template <int Bytes> struct Word;
template <> struct Word<2> : Same<ushort> {};
template <> struct Word<4> : Same<uint> {};
template <> struct Word<8> : Same<ulong> {};

// Replaces *address by change(*address) in one step, and returns the old value.
template <class T, class Change> LT_INLINE T update(T* address, Change change) {
  using Bits = typename Word<sizeof(T)>::type;
  Bits* word = reinterpret_cast<Bits*>(address);
  Bits old = __atomic_load_n(word, __ATOMIC_RELAXED);
#ifdef LT_SIM  // which never switches threads here
  __atomic_store_n(word, bit_cast<Bits>(T(change(bit_cast<T>(old)))), __ATOMIC_RELAXED);
#else
  while (!__atomic_compare_exchange_n(word, &old, bit_cast<Bits>(T(change(bit_cast<T>(old)))), true, __ATOMIC_RELAXED,
                                      __ATOMIC_RELAXED)) {}
#endif
  return bit_cast<T>(old);
}

}  // namespace lt

#define LT_ATOMIC(name, result) \
  template <class T> LT_INLINE T name(T* address, lt::Exactly<T> value) { \
    return lt::update(address, [=](T old) { return result; }); \
  }
LT_ATOMIC(atomicAdd, old + value) LT_ATOMIC(atomicSub, old - value) LT_ATOMIC(atomicExch, value)
LT_ATOMIC(atomicMin, value < old ? value : old) LT_ATOMIC(atomicMax, old < value ? value : old)
LT_ATOMIC(atomicAnd, old & value) LT_ATOMIC(atomicOr, old | value) LT_ATOMIC(atomicXor, old ^ value)
LT_ATOMIC(atomicInc, old >= value ? 0 : old + 1) LT_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)
template <class T> LT_INLINE T atomicCAS(T* address, lt::Exactly<T> expected, lt::Exactly<T> value) {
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
LT_INLINE void __threadfence_block() {}
LT_INLINE void __threadfence_system() { __threadfence(); }

#define LT_LOAD(name) template <class T> LT_INLINE T name(const T* address) { return *address; }
LT_LOAD(__ldg) LT_LOAD(__ldca) LT_LOAD(__ldcg) LT_LOAD(__ldcs) LT_LOAD(__ldlu) LT_LOAD(__ldcv)
#define LT_STORE(name) template <class T> LT_INLINE void name(T* address, lt::Exactly<T> value) { *address = value; }
LT_STORE(__stwb) LT_STORE(__stcg) LT_STORE(__stcs) LT_STORE(__stwt)

LT_INLINE void __nanosleep(unsigned) {}

LT_INLINE void* memcpy(void* to, const void* from, size_t bytes) { return __builtin_memcpy(to, from, bytes); }
LT_INLINE void* memset(void* to, int byte, size_t bytes) { return __builtin_memset(to, byte, bytes); }
