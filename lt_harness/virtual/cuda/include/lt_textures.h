// How kernels read textures, and read and write surfaces. lt_runtime_arrays.h makes them.
#pragma once
#pragma clang system_header

namespace lt {

struct Texture {
  char* data;
  long row_bytes, texel_bytes, sizes[3];
  int modes[3], channel_bytes, kind, is_filtered, is_normalised;
  float border[4];
};

#ifdef __CUDA__
template <class T, class = void> struct ChannelOf : Same<T> {};
template <class T> struct ChannelOf<T, decltype(void(T::x))> : Same<decltype(T::x)> {};

template <class T> struct Texel {
  using Channel = typename ChannelOf<T>::type;
  static constexpr int kChannels = sizeof(T) / sizeof(Channel);
  Channel channels[kChannels];
};

__device__ LT_INLINE char* texel_address(const Texture& texture, long x, long y, long z) {
  return texture.data + (z * texture.sizes[1] + y) * texture.row_bytes + x * texture.texel_bytes;
}

// Returns -1 for the border.
__device__ LT_INLINE long addressed(const Texture& texture, int axis, long index) {
  const long size = texture.sizes[axis];
  if (index >= 0 && index < size) return index;
  const long repeated = (index % (2 * size) + 2 * size) % (2 * size);
  switch (texture.modes[axis]) {
    case cudaAddressModeWrap: return repeated % size;
    case cudaAddressModeMirror: return repeated < size ? repeated : 2 * size - 1 - repeated;
    case cudaAddressModeClamp: return index < 0 ? 0 : size - 1;
    default: return -1;
  }
}

// An integer that is read as a float is scaled, so that its largest value is 1.
template <class Channel> __device__ LT_INLINE Channel channel_at(const Texture& texture, const char* address) {
  if (!__is_same(Channel, float) || texture.channel_bytes == 4) return *reinterpret_cast<const Channel*>(address);
  if (texture.kind == cudaChannelFormatKindFloat) return *reinterpret_cast<const _Float16*>(address);
  if (texture.kind == cudaChannelFormatKindUnsigned) {
    return texture.channel_bytes == 1 ? *(const unsigned char*)address / 255.f : *(const ushort*)address / 65535.f;
  }
  return fmaxf(texture.channel_bytes == 1 ? *(const signed char*)address / 127.f : *(const short*)address / 32767.f, -1);
}

template <class T> __device__ LT_INLINE Texel<T> texel_at(const Texture& texture, long x, long y, long z) {
  using Channel = typename Texel<T>::Channel;
  Texel<T> texel = {};
  for (int number = 0; number < texel.kChannels && number * texture.channel_bytes < texture.texel_bytes; ++number) {
    texel.channels[number] = x < 0 || y < 0 || z < 0
        ? Channel(texture.border[number])
        : channel_at<Channel>(texture, texel_address(texture, x, y, z) + number * texture.channel_bytes);
  }
  return texel;
}

// `layer` chooses along the last axis of a texture that has fewer of its own.
template <class T, int Axes>
__device__ LT_INLINE T sample(cudaTextureObject_t handle, const float (&place)[Axes], long layer = 0) {
  const Texture& texture = *reinterpret_cast<const Texture*>(handle);
  const bool is_filtered = __is_same(typename Texel<T>::Channel, float) && texture.is_filtered;
  long first[Axes];
  float weights[Axes];  // a GPU keeps 8 bits of each
  for (int axis = 0; axis < Axes; ++axis) {
    const float at = place[axis] * (texture.is_normalised ? texture.sizes[axis] : 1) - (is_filtered ? 0.5f : 0);
    first[axis] = floorf(fminf(fmaxf(at, -0x1p40f), 0x1p40f));
    weights[axis] = is_filtered ? rintf((at - floorf(at)) * 256) / 256 : 0;
  }
  Texel<T> mixed = {};
  for (int corner = 0; corner < (is_filtered ? 1 << Axes : 1); ++corner) {
    float weight = 1;
    for (int axis = 0; axis < Axes; ++axis) weight *= corner >> axis & 1 ? weights[axis] : 1 - weights[axis];
    if (weight == 0) continue;
    long index[3] = {0, 0, min(max(layer, 0L), texture.sizes[2] - 1)};
    for (int axis = 0; axis < Axes; ++axis) index[axis] = addressed(texture, axis, first[axis] + (corner >> axis & 1));
    const Texel<T> texel = texel_at<T>(texture, index[0], index[1], index[2]);
    if (!is_filtered) mixed = texel;
    else for (int number = 0; number < texel.kChannels; ++number) mixed.channels[number] += weight * texel.channels[number];
  }
  return lt::bit_cast<T>(mixed);
}

// Returns null outside the surface, unless the mode says to clamp or to trap. `byte` is the position within a row.
template <class T>
__device__ LT_INLINE T* surface_address(cudaSurfaceObject_t handle, long byte, long y, long z, cudaSurfaceBoundaryMode mode) {
  const Texture& surface = *reinterpret_cast<const Texture*>(handle);
  const auto clamped = [](long index, long last) { return min(max(index, 0L), last); };
  const long inside[] = {clamped(byte, surface.row_bytes - long(sizeof(T))), clamped(y, surface.sizes[1] - 1),
                         clamped(z, surface.sizes[2] - 1)};
  if (inside[0] != byte || inside[1] != y || inside[2] != z) {
    if (mode == cudaBoundaryModeTrap) lt_trap("an access lies outside its surface");
    if (mode == cudaBoundaryModeZero) return nullptr;
  }
  return reinterpret_cast<T*>(texel_address(surface, 0, inside[1], inside[2]) + inside[0]);
}
#endif

}  // namespace lt

#ifdef __CUDA__
#define LT_TEXTURE_READ(name, parameters, ...) \
  template <class T> __device__ LT_INLINE T name(cudaTextureObject_t texture, LT_LIST parameters) { __VA_ARGS__; } \
  template <class T, class... Place> __device__ LT_INLINE void name(T* result, cudaTextureObject_t texture, Place... place) { \
    *result = name<T>(texture, place...); \
  }
LT_TEXTURE_READ(tex1D, (float x), return lt::sample<T>(texture, {x}))
LT_TEXTURE_READ(tex2D, (float x, float y), return lt::sample<T>(texture, {x, y}))
LT_TEXTURE_READ(tex3D, (float x, float y, float z), return lt::sample<T>(texture, {x, y, z}))
LT_TEXTURE_READ(tex1DLayered, (float x, int layer), return lt::sample<T>(texture, {x}, layer))
LT_TEXTURE_READ(tex2DLayered, (float x, float y, int layer), return lt::sample<T>(texture, {x, y}, layer))
LT_TEXTURE_READ(tex1Dfetch, (int x),
  const auto& read = *reinterpret_cast<const lt::Texture*>(texture);
  return x >= 0 && x < read.sizes[0] ? lt::bit_cast<T>(lt::texel_at<T>(read, x, 0, 0)) : T{})
// The coordinate of the largest magnitude chooses the face.
LT_TEXTURE_READ(texCubemap, (float x, float y, float z),
  const int axis = fabsf(x) > fabsf(y) && fabsf(x) > fabsf(z) ? 0 : fabsf(y) > fabsf(z) ? 1 : 2;
  const float major = axis == 0 ? x : axis == 1 ? y : z, sign = copysignf(1, major);
  const float s = axis == 0 ? -sign * z : axis == 1 ? x : sign * x, t = axis == 1 ? sign * z : -y;
  return lt::sample<T>(texture, {(s / fabsf(major) + 1) / 2, (t / fabsf(major) + 1) / 2}, 2 * axis + (major < 0)))

#define LT_SURFACE_MODE cudaSurfaceBoundaryMode mode = cudaBoundaryModeTrap
#define LT_SURFACE(name, parameters, ...) \
  template <class T> __device__ LT_INLINE void name##read(T* result, cudaSurfaceObject_t surface, LT_LIST parameters, LT_SURFACE_MODE) { \
    const T* address = lt::surface_address<T>(surface, __VA_ARGS__, mode); \
    *result = address ? *address : T{}; \
  } \
  template <class T> __device__ LT_INLINE T name##read(cudaSurfaceObject_t surface, LT_LIST parameters, LT_SURFACE_MODE) { \
    const T* address = lt::surface_address<T>(surface, __VA_ARGS__, mode); \
    return address ? *address : T{}; \
  } \
  template <class T> __device__ LT_INLINE void name##write(T value, cudaSurfaceObject_t surface, LT_LIST parameters, LT_SURFACE_MODE) { \
    if (T* address = lt::surface_address<T>(surface, __VA_ARGS__, mode)) *address = value; \
  }
LT_SURFACE(surf1D, (int x), x, 0, 0) LT_SURFACE(surf2D, (int x, int y), x, y, 0)
LT_SURFACE(surf3D, (int x, int y, int z), x, y, z) LT_SURFACE(surf2DLayered, (int x, int y, int layer), x, y, layer)
#endif
