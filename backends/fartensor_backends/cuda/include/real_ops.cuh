// The elementwise ops on bools, integers and floats, with NumPy's values. Each has its op's name.

namespace op {

// Signed overflow is undefined in C++, so integers wrap around in an unsigned type.
template <class T> auto wrapping(T x) {
  if constexpr (is_float<T>) return x;
  else if constexpr (sizeof(T) == 8) return uint64(x);
  else return uint32(x);
}

template <class T> T add(T a, T b) { return T(wrapping(a) + wrapping(b)); }
template <class T> T subtract(T a, T b) { return T(wrapping(a) - wrapping(b)); }
template <class T> T multiply(T a, T b) { return T(wrapping(a) * wrapping(b)); }
template <class T> T divide(T a, T b) { return a / b; }
template <class T> T negative(T x) { return T(-wrapping(x)); }
template <class T> T positive(T x) { return x; }
template <class T> T conj(T x) { return x; }
template <class T> T square(T x) { return multiply(x, x); }

template <class T> T reciprocal(T x) {
  if constexpr (is_float<T>) return 1 / x;
  else return cast<T>(1.0 / x);
}

template <class T> T abs(T x) {
  if constexpr (is_float<T>) return ::fabs(x);
  else if constexpr (is_signed<T>) return x < 0 ? negative(x) : x;
  else return x;
}

template <class T> T sign(T x) {
  if constexpr (is_float<T> || is_signed<T>) return x > 0 ? 1 : x < 0 ? -1 : x == 0 ? 0 : x;
  else return x != 0;
}

template <class T> T remainder(T a, T b) {
  T rest;
  if constexpr (is_float<T>) {
    rest = ::fmod(a, b);
    if (rest == 0) return ::copysign(T(0), b);
  } else {
    if (b == 0 || (is_signed<T> && b == T(-1))) return 0;
    rest = a % b;
  }
  if constexpr (is_float<T> || is_signed<T>) {
    if (rest != 0 && (rest < 0) != (b < 0)) return rest + b;
  }
  return rest;
}

template <class T> T floor_divide(T a, T b) {
  if constexpr (is_float<T>) {
    if (b == 0) return a / b;
    // By way of the remainder, so that the two agree: 1 // 0.1 is 9.
    const T rest = ::fmod(a, b);
    const T whole = (a - rest) / b - T(rest != 0 && (rest < 0) != (b < 0));
    if (whole == 0) return ::copysign(T(0), a / b);
    const T below = ::floor(whole);
    return whole - below > T(0.5) ? below + 1 : below;
  } else if constexpr (is_signed<T>) {
    if (b == 0) return 0;
    if (b == -1) return negative(a);
    return a / b - T(a % b != 0 && (a < 0) != (b < 0));
  } else {
    return b == 0 ? 0 : a / b;
  }
}

template <class T> T fmod(T a, T b) {
  if constexpr (is_float<T>) return ::fmod(a, b);
  else return b == 0 || (is_signed<T> && b == T(-1)) ? 0 : a % b;
}

template <class T> T trunc_divide(T a, T b) {
  if constexpr (is_float<T>) return ::trunc(a / b);
  else return b == 0 ? 0 : is_signed<T> && b == T(-1) ? negative(a) : a / b;
}

template <class T> T gcd(T a, T b) {
  const auto size = [](T x) { return is_signed<T> && int64(x) < 0 ? -wrapping(x) : wrapping(x); };
  auto larger = size(a);
  for (auto smaller = size(b); smaller;) {
    const auto rest = larger % smaller;
    larger = smaller;
    smaller = rest;
  }
  return T(larger);
}

// The kernel's caller has refused negative integer exponents.
template <class T> T pow(T base, T exponent) {
  if constexpr (is_float<T>) {
    return ::pow(base, exponent);
  } else {
    T result = 1;
    for (auto left = wrapping(exponent); left; left >>= 1, base = multiply(base, base)) {
      if (left & 1) result = multiply(result, base);
    }
    return result;
  }
}

// As NumPy does, which is quicker. A square root is not C's power for -inf and -0.0.
template <class T> T pow_by_scalar(T base, T exponent) {
  if (exponent == 2) return base * base;
  if (exponent == -1) return 1 / base;
  return exponent == T(0.5) ? ::sqrt(base) : ::pow(base, exponent);
}

#define FROM_LIBM(name) \
  template <class T> T name(T x) { return ::name(x); }
FROM_LIBM(exp) FROM_LIBM(exp2) FROM_LIBM(expm1) FROM_LIBM(sqrt) FROM_LIBM(cbrt)
FROM_LIBM(erf) FROM_LIBM(erfc) FROM_LIBM(rint)
FROM_LIBM(log) FROM_LIBM(log1p) FROM_LIBM(log2) FROM_LIBM(log10)
FROM_LIBM(sin) FROM_LIBM(cos) FROM_LIBM(tan) FROM_LIBM(asin) FROM_LIBM(acos) FROM_LIBM(atan)
FROM_LIBM(sinh) FROM_LIBM(cosh) FROM_LIBM(tanh) FROM_LIBM(asinh) FROM_LIBM(acosh) FROM_LIBM(atanh)

template <class T> T atan2(T a, T b) { return ::atan2(a, b); }
template <class T> T copysign(T a, T b) { return ::copysign(a, b); }
template <class T> T hypot(T a, T b) { return ::hypot(a, b); }

template <class T> T logaddexp(T a, T b) {
  if (a == b) return a + T(0.693147180559945309417);  // Also for two equal infinities.
  return (a > b ? a : b) + ::log1p(::exp(-::fabs(a - b)));
}

template <class T> T nextafter(T from, T to) {
  if constexpr (is_half<T>) {
    const float a = widen(from), b = widen(to);
    if (a != a || b != b) return cast<T>(a + b);
    if (a == b) return same<T, float16> && FLOAT16_KEEPS_ITS_ZERO ? from : to;
    if (a == 0) return {uint16((to.bits & 0x8000) | 1)};
    return {uint16((a < b) == (a > 0) ? from.bits + 1 : from.bits - 1)};
  } else {
    return ::nextafter(from, to);
  }
}

#define ROUNDING(name, function)                   \
  template <class T> T name(T x) {                 \
    if constexpr (is_float<T>) return function(x); \
    else return x;                                 \
  }
ROUNDING(ceil, ::ceil) ROUNDING(floor, ::floor) ROUNDING(trunc, ::trunc) ROUNDING(round, ::rint)

// `round` with decimals: scale by a power of ten, round, and scale back. A negative `scale`
// stands for its reciprocal.
template <class T> T round(T x, double scale) {
  if constexpr (is_float<T>) {
    const T by = T(::fabs(scale));
    return scale > 0 ? ::rint(x * by) / by : ::rint(x / by) * by;
  } else if constexpr (same<T, float16>) {
    const auto half = [](auto value) { return widen(cast<float16>(value)); };
    const float value = widen(x), by = half(::fabs(scale));
    return cast<T>(scale > 0 ? ::rint(half(value * by)) / by : ::rint(half(value / by)) * by);
  } else if constexpr (same<T, bfloat16>) {
    return cast<T>(round(widen(x), scale));
  } else {
    return scale > 0 ? x : cast<T>(round(double(x), scale));
  }
}

template <class T> bool isnan(T x) { return x != x; }
template <class T> bool signbit(T x) { return ::copysign(T(1), x) < 0; }
template <class T> bool isfinite(T x) {
  if constexpr (is_float<T>) return x - x == 0;
  else return true;
}
template <class T> bool isinf(T x) { return !isfinite(x) && !isnan(x); }

template <class T> bool equal(T a, T b) { return a == b; }
template <class T> bool less(T a, T b) { return a < b; }
template <class T> bool less_equal(T a, T b) { return a <= b; }
inline bool equal(int64 a, uint64 b) { return a >= 0 && uint64(a) == b; }
inline bool equal(uint64 a, int64 b) { return equal(b, a); }
inline bool less(int64 a, uint64 b) { return a < 0 || uint64(a) < b; }
inline bool less(uint64 a, int64 b) { return b >= 0 && a < uint64(b); }
inline bool less_equal(int64 a, uint64 b) { return !less(b, a); }
inline bool less_equal(uint64 a, int64 b) { return !less(b, a); }

inline bool logical_not(bool x) { return !x; }
inline bool logical_and(bool a, bool b) { return a && b; }
inline bool logical_or(bool a, bool b) { return a || b; }
inline bool logical_xor(bool a, bool b) { return a != b; }

inline bool bitwise_invert(bool x) { return !x; }
template <class T> T bitwise_invert(T x) { return ~x; }
template <class T> T bitwise_and(T a, T b) { return a & b; }
template <class T> T bitwise_or(T a, T b) { return a | b; }
template <class T> T bitwise_xor(T a, T b) { return a ^ b; }

// A count that is negative or past the width shifts every bit out.
template <class T> T bitwise_left_shift(T x, T count) {
  return uint64(count) < 8 * sizeof(T) ? T(wrapping(x) << count) : 0;
}
template <class T> T bitwise_right_shift(T x, T count) {
  if (uint64(count) < 8 * sizeof(T)) return x >> count;
  return is_signed<T> ? x >> (8 * sizeof(T) - 1) : 0;
}

}  // namespace op
