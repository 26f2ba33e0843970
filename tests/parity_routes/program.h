#include <cstdio>
#include <initializer_list>
#include <sys/stat.h>

struct Tensor {
  size_t bytes;
  bool is_zeroed;
  const char* file;  // has its values, or the first of them
};

void copy_file(void* to, const char* path) {
  struct stat status;
  FILE* file = fopen(path, "rb");
  if (!file || stat(path, &status)) exit(1);
  void* values = malloc(status.st_size);
  cudaMemcpy(to, values, fread(values, 1, status.st_size, file), cudaMemcpyHostToDevice);
  fclose(file), free(values);
}

void run(void (*launch)(void**), std::initializer_list<Tensor> tensors) {
  void* addresses[256];
  int count = 0;
  for (const Tensor& tensor : tensors) {
    void*& address = addresses[count++];
    cudaMalloc(&address, tensor.bytes);
    if (tensor.is_zeroed) cudaMemset(address, 0, tensor.bytes);
    if (tensor.file) copy_file(address, tensor.file);
  }
  launch(addresses);
  while (count) cudaFree(addresses[--count]);
}
