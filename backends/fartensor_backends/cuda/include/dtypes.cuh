// The 15 dtypes under their own names, and NumPy's conversions between them.
//
// These headers include nothing, so a kernel needs NVRTC and no toolkit. They are compiled with
// every function on the device by default.

using int8 = signed char;
using int16 = short;
using int32 = int;
using int64 = long long;
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned int;
using uint64 = unsigned long long;
using float32 = float;
using float64 = double;

// The two halves are for storage. Each op widens them, and rounds its result, as NumPy does.
struct float16 { uint16 bits; };
struct bfloat16 { uint16 bits; };

template <class T> struct alignas(2 * sizeof(T)) complex { T re, im; };
using complex64 = complex<float>;
using complex128 = complex<double>;

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;
template <class T> constexpr bool is_half = same<T, float16> || same<T, bfloat16>;
template <class T> constexpr bool is_float = same<T, float> || same<T, double>;
template <class T> constexpr bool is_complex = same<T, complex64> || same<T, complex128>;
template <class T> constexpr bool is_signed =
    same<T, int8> || same<T, int16> || same<T, int32> || same<T, int64>;

#ifdef __CUDA_ARCH__
inline float float16_value(uint16 bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}
inline uint16 float16_bits(float x) {
  uint16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
inline uint16 float16_bits(double x) {
  uint16 bits;
  asm("cvt.rn.f16.f64 %0, %1;" : "=h"(bits) : "d"(x));
  return bits;
}
#endif

template <class T> T widen(T x) { return x; }
inline float widen(float16 x) {  // The instruction drops the sign of a NaN.
  return __uint_as_float(__float_as_uint(float16_value(x.bits)) | uint32(x.bits >> 15) << 31);
}
inline float widen(bfloat16 x) { return __uint_as_float(uint32(x.bits) << 16); }

inline uint16 bfloat16_bits(float x) {
  const uint32 bits = __float_as_uint(x);
  return x != x ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;  // Ties to even.
}

// A GPU saturates a float that is out of range. NumPy on x86-64 goes through int32 or int64, in
// which that float becomes the lowest value.
template <class To, class From> To truncate_as_x86(From x) {
  constexpr From two_31 = 2147483648.0, two_63 = 9223372036854775808.0;
  constexpr uint64 top_bit = 1ull << 63;
  if constexpr (sizeof(To) < 4 || same<To, int32>) {
    return To(x >= -two_31 && x < two_31 ? int32(x) : int32(1u << 31));
  } else {
    if (same<To, uint64> && x >= two_63) return x < 2 * two_63 ? To(uint64(x)) : 0;
    return To(x >= -two_63 && x < two_63 ? int64(x) : int64(top_bit));
  }
}

template <class To, class From> To cast(From x) {
  if constexpr (same<To, From>) {
    return x;
  } else if constexpr (is_half<From>) {
    return cast<To>(widen(x));
  } else if constexpr (is_complex<To>) {
    using Part = decltype(To::re);
    if constexpr (is_complex<From>) return {Part(x.re), Part(x.im)};
    else return {Part(x), 0};
  } else if constexpr (is_complex<From>) {
    if constexpr (same<To, bool>) return x.re != 0 || x.im != 0;
    else return cast<To>(x.re);
  } else if constexpr (same<To, bfloat16>) {
    return {bfloat16_bits(float(x))};
  } else if constexpr (same<To, float16>) {
    if constexpr (is_float<From>) return {float16_bits(x)};
    else return {float16_bits(float(x))};
  } else if constexpr (is_float<From> && !is_float<To> && !same<To, bool>) {
    return truncate_as_x86<To>(x);
  } else {
    return To(x);
  }
}
