#include <cstdint>

struct AnyPointer {
  void* address;
  template <class T> operator T*() const { return static_cast<T*>(address); }
};

template <class T> T at_run_time(T value) { return value; }
