// What NVRTC gives a kernel without any header, for the host's compiler; and a way to launch one.

#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static __thread
#define memcpy __builtin_memcpy

#define ONE(name)                                               \
  inline float name(float x) { return __builtin_##name##f(x); } \
  inline double name(double x) { return __builtin_##name(x); }
#define TWO(name)                                                           \
  inline float name(float x, float y) { return __builtin_##name##f(x, y); } \
  inline double name(double x, double y) { return __builtin_##name(x, y); }
ONE(acos) ONE(acosh) ONE(asin) ONE(asinh) ONE(atan) ONE(atanh) ONE(ceil) ONE(cos) ONE(cosh)
ONE(exp) ONE(expm1) ONE(fabs) ONE(floor) ONE(log) ONE(log10) ONE(log1p) ONE(log2) ONE(rint)
ONE(cbrt) ONE(erf) ONE(erfc) ONE(exp2) ONE(sin) ONE(sinh) ONE(sqrt) ONE(tan) ONE(tanh) ONE(trunc)
ONE(lgamma)
TWO(atan2) TWO(copysign) TWO(fmax) TWO(fmin) TWO(fmod) TWO(hypot) TWO(nextafter) TWO(pow)

inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }

template <class T> T atomicAdd(T* place, T x) { return (*place += x) - x; }
template <class T> void atomicOr(T* place, T x) { *place |= x; }
template <class T> void atomicMax(T* place, T x) { *place = x > *place ? x : *place; }
inline unsigned atomicInc(unsigned* place, unsigned most) {
  const unsigned old = *place;
  *place = old >= most ? 0 : old + 1;
  return old;
}

// The GPU's two `cvt` instructions.
inline float float16_value(unsigned short bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float size = exponent == 31 ? (fraction ? __builtin_nanf("") : __builtin_inff())
                     : exponent     ? __builtin_ldexpf(1024 + fraction, exponent - 25)
                                    : __builtin_ldexpf(fraction, -24);
  return bits >> 15 && size == size ? -size : size;
}
inline unsigned short float16_bits(double x) {
  const int sign = __builtin_signbit(x) ? 0x8000 : 0;
  if (x != x) return 0x7fff;
  if (fabs(x) >= 65520) return sign | 0x7c00;
  const int exponent = fabs(x) < 0x1p-14 ? -14 : __builtin_ilogb(x);
  return sign | ((exponent + 14) * 1024 + int(rint(__builtin_ldexp(fabs(x), 10 - exponent))));
}

template <class... Parameters> int list_sizes(void (*)(Parameters...), int* sizes) {
  int count = 0;
  ((sizes[count++] = sizeof(Parameters)), ...);
  return count;
}

template <int...> struct Order {};
template <class... Parameters> auto order_of(void (*)(Parameters...)) {
  return Order<__integer_pack(int(sizeof...(Parameters)))...>{};
}

template <class... Parameters, int... at>
void unpack(void (*kernel)(Parameters...), void** values, Order<at...>) {
  kernel(*(Parameters*)values[at]...);
}

#define EXPORT(kernel)                                                             \
  extern "C" int parameter_sizes(int* sizes) { return list_sizes(kernel, sizes); } \
  extern "C" void call(void** values) { unpack(kernel, values, order_of(kernel)); }
