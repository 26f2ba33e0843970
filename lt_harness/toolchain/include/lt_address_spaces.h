// The 32-bit addresses within shared memory that inline PTX takes. Only sim runs that.

#ifdef LT_SIM
extern "C" size_t __cvta_generic_to_shared(const void* pointer) noexcept;
extern "C" void* __cvta_shared_to_generic(size_t address) noexcept;
extern "C" __attribute__((const)) unsigned __isGlobal(const void* pointer) noexcept;  // for __builtin_assume only
LT_INLINE unsigned __isShared(const void* pointer) { return __cvta_generic_to_shared(pointer) != 0; }
LT_INLINE size_t __cvta_generic_to_global(const void* pointer) { return size_t(pointer); }
LT_INLINE void* __cvta_global_to_generic(size_t address) { return reinterpret_cast<void*>(address); }
#endif
