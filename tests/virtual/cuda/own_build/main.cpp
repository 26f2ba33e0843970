#include <cstdlib>

extern "C" float* allocate(long count);
extern "C" void halve_all(float* x, long count);
extern "C" void run_filter(float* x);
extern "C" void run_later(float* x);

int main(int, char** arguments) {
  const int rows = std::atoi(arguments[1]);
  float* x = allocate(rows * 50000L);
  halve_all(x, rows * 50000);  // finds signed-overflow
  if (rows == 1) run_filter(x);
  if (rows == 2) run_later(x);
}
