// CUDA's arrays, and the texture and surface objects over them. An array is rows in an ordinary allocation.
#pragma once
#pragma clang system_header

struct cudaArray {
  cudaPitchedPtr rows;
  cudaChannelFormatDesc format;
  cudaExtent extent;
  unsigned flags;
};

namespace lt {

inline size_t texel_bytes(const cudaChannelFormatDesc& format) { return (format.x + format.y + format.z + format.w) / 8; }
inline char* within(const cudaPitchedPtr& rows, size_t byte, size_t row, size_t slice = 0) {
  return static_cast<char*>(rows.ptr) + (slice * rows.ysize + row) * rows.pitch + byte;
}

// An object's handle is the address of this, on the device.
inline cudaError_t make_texture(unsigned long long* handle, const cudaResourceDesc& resource,
                                const cudaTextureDesc& reading) {
  cudaArray array;
  if (resource.resType == cudaResourceTypeArray) {
    array = *resource.res.array.array;
  } else if (resource.resType == cudaResourceTypeLinear) {
    const auto& [data, format, bytes] = resource.res.linear;
    array = {{data, bytes, bytes, 1}, format, {bytes / texel_bytes(format)}};
  } else if (resource.resType == cudaResourceTypePitch2D) {
    const auto& [data, format, width, height, pitch] = resource.res.pitch2D;
    array = {{data, pitch, width, height}, format, {width, height}};
  } else {
    return call("unsupported", "mipmaps");
  }
  if (reading.sRGB) return call("unsupported", "sRGB textures");
  Texture texture = {static_cast<char*>(array.rows.ptr), long(array.rows.pitch), long(texel_bytes(array.format))};
  const size_t sizes[] = {array.extent.width, array.extent.height, array.extent.depth};
  for (int axis = 0; axis < 3; ++axis) {
    const bool repeats = reading.addressMode[axis] <= cudaAddressModeMirror && reading.addressMode[axis] != cudaAddressModeClamp;
    texture.sizes[axis] = sizes[axis] ? sizes[axis] : 1;
    texture.modes[axis] = repeats && !reading.normalizedCoords ? cudaAddressModeClamp : reading.addressMode[axis];
  }
  texture.channel_bytes = array.format.x / 8, texture.kind = array.format.f;
  texture.is_filtered = reading.filterMode == cudaFilterModeLinear, texture.is_normalised = reading.normalizedCoords;
  memcpy(texture.border, reading.borderColor, sizeof texture.border);
  const cudaError_t error = cudaMalloc(reinterpret_cast<void**>(handle), sizeof texture);
  return error ? error : cudaMemcpy(reinterpret_cast<void*>(*handle), &texture, sizeof texture, cudaMemcpyHostToDevice);
}

}  // namespace lt

inline cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w, cudaChannelFormatKind kind) {
  return {x, y, z, w, kind};
}
inline cudaError_t cudaMalloc3DArray(cudaArray_t* made, const cudaChannelFormatDesc* format, cudaExtent extent,
                                     unsigned flags) {
  const size_t pitch = extent.width * lt::texel_bytes(*format), rows = extent.height ? extent.height : 1;
  *made = new cudaArray{{nullptr, pitch, extent.width, rows}, *format, extent, flags};
  return cudaMalloc(&(*made)->rows.ptr, pitch * rows * (extent.depth ? extent.depth : 1));
}
inline cudaError_t cudaMallocArray(cudaArray_t* made, const cudaChannelFormatDesc* format, size_t width, size_t height,
                                   unsigned flags) {
  return cudaMalloc3DArray(made, format, {width, height, 0}, flags);
}
inline cudaError_t cudaFreeArray(cudaArray_t array) { return array ? cudaFree(array->rows.ptr) : cudaSuccess; }
inline cudaError_t cudaGetChannelDesc(cudaChannelFormatDesc* format, cudaArray_const_t array) {
  return lt::give(format, array->format);
}
inline cudaError_t cudaArrayGetInfo(cudaChannelFormatDesc* format, cudaExtent* extent, unsigned* flags, cudaArray_t array) {
  lt::give(format, array->format), lt::give(extent, array->extent);
  return lt::give(flags, array->flags);
}

// An array's position and extent count texels, and those of other memory count bytes.
inline cudaError_t cudaMemcpy3DAsync(const cudaMemcpy3DParms* copy, cudaStream_t stream) {
  const cudaArray *source = copy->srcArray, *target = copy->dstArray;
  const size_t from_unit = source ? lt::texel_bytes(source->format) : 1, to_unit = target ? lt::texel_bytes(target->format) : 1;
  const cudaPitchedPtr from = source ? source->rows : copy->srcPtr, to = target ? target->rows : copy->dstPtr;
  const cudaPos &start = copy->srcPos, &place = copy->dstPos;
  const auto [width, height, depth] = copy->extent;
  const bool is_one_copy = from.ysize == height && to.ysize == height;
  for (size_t slice = 0; slice < depth; slice += is_one_copy ? depth : 1) {
    const cudaError_t error = cudaMemcpy2DAsync(
        lt::within(to, place.x * to_unit, place.y, place.z + slice), to.pitch,
        lt::within(from, start.x * from_unit, start.y, start.z + slice), from.pitch, width * max(from_unit, to_unit),
        is_one_copy ? height * depth : height, copy->kind, stream);
    if (error) return error;
  }
  return cudaSuccess;
}
inline cudaError_t cudaMemcpy3D(const cudaMemcpy3DParms* copy) { return cudaMemcpy3DAsync(copy); }

#define LT_ARRAY_COPY(name, parameters, ...) \
  inline cudaError_t name##Async(LT_LIST parameters, cudaMemcpyKind kind, cudaStream_t stream) { return __VA_ARGS__; } \
  inline cudaError_t name(LT_LIST parameters, cudaMemcpyKind kind) { \
    const cudaStream_t stream = nullptr; \
    return __VA_ARGS__; \
  }
LT_ARRAY_COPY(cudaMemcpyToArray, (cudaArray_t to, size_t byte, size_t row, const void* from, size_t count),
              cudaMemcpyAsync(lt::within(to->rows, byte, row), from, count, kind, stream))
LT_ARRAY_COPY(cudaMemcpyFromArray, (void* to, cudaArray_const_t from, size_t byte, size_t row, size_t count),
              cudaMemcpyAsync(to, lt::within(from->rows, byte, row), count, kind, stream))
LT_ARRAY_COPY(cudaMemcpy2DToArray,
              (cudaArray_t to, size_t byte, size_t row, const void* from, size_t pitch, size_t width, size_t height),
              cudaMemcpy2DAsync(lt::within(to->rows, byte, row), to->rows.pitch, from, pitch, width, height, kind, stream))
LT_ARRAY_COPY(cudaMemcpy2DFromArray,
              (void* to, size_t pitch, cudaArray_const_t from, size_t byte, size_t row, size_t width, size_t height),
              cudaMemcpy2DAsync(to, pitch, lt::within(from->rows, byte, row), from->rows.pitch, width, height, kind, stream))

inline cudaError_t cudaCreateTextureObject(cudaTextureObject_t* made, const cudaResourceDesc* resource,
                                           const cudaTextureDesc* reading, const cudaResourceViewDesc* view) {
  return view ? lt::call("unsupported", "a texture's resource view") : lt::make_texture(made, *resource, *reading);
}
inline cudaError_t cudaCreateSurfaceObject(cudaSurfaceObject_t* made, const cudaResourceDesc* resource) {
  return lt::make_texture(made, *resource, {});
}
inline cudaError_t cudaDestroyTextureObject(cudaTextureObject_t texture) { return cudaFree((void*)texture); }
inline cudaError_t cudaDestroySurfaceObject(cudaSurfaceObject_t surface) { return cudaFree((void*)surface); }
