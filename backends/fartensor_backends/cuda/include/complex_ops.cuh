// The elementwise ops on complex numbers. Branch cuts and special values are those of C99's
// Annex G, which NumPy follows.

namespace op {

// Past this magnitude, 1 vanishes beside a square.
constexpr float LARGE = 1e9f;

template <class T> complex<T> swapped(complex<T> z) { return {z.im, z.re}; }
template <class T> bool is_large(complex<T> z) {
  return ::fabs(z.re) > LARGE || ::fabs(z.im) > LARGE;
}
// A product in which an exact zero outweighs an infinity or a NaN.
template <class T> T zero_wins(T a, T b) {
  return a == 0 || b == 0 ? ::copysign(T(0), a) * ::copysign(T(1), b) : a * b;
}

template <class T> bool isnan(complex<T> z) { return isnan(z.re) || isnan(z.im); }
template <class T> bool isinf(complex<T> z) { return isinf(z.re) || isinf(z.im); }
template <class T> bool isfinite(complex<T> z) { return isfinite(z.re) && isfinite(z.im); }

// The order is lexicographic, and a NaN in either part is unordered.
template <class T> bool equal(complex<T> a, complex<T> b) { return a.re == b.re && a.im == b.im; }
template <class T> bool less(complex<T> a, complex<T> b) {
  return a.re == b.re ? a.im < b.im : a.re < b.re && !isnan(a.im) && !isnan(b.im);
}
template <class T> bool less_equal(complex<T> a, complex<T> b) { return less(a, b) || equal(a, b); }

template <class T> T abs(complex<T> z) { return ::hypot(z.re, z.im); }
template <class T> complex<T> conj(complex<T> z) { return {z.re, -z.im}; }
template <class T> complex<T> negative(complex<T> z) { return {-z.re, -z.im}; }
template <class T> complex<T> round(complex<T> z) { return {round(z.re), round(z.im)}; }
template <class T> complex<T> rint(complex<T> z) { return round(z); }
template <class T> complex<T> round(complex<T> z, double scale) {
  return {round(z.re, scale), round(z.im, scale)};
}

template <class T> complex<T> add(complex<T> a, complex<T> b) { return {a.re + b.re, a.im + b.im}; }
template <class T> complex<T> subtract(complex<T> a, complex<T> b) { return add(a, negative(b)); }
template <class T> complex<T> multiply(complex<T> a, complex<T> b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
template <class T> complex<T> square(complex<T> z) { return multiply(z, z); }

// Smith's method, which forms no square that could overflow.
template <class T> complex<T> divide(complex<T> a, complex<T> b) {
  if (b.re == 0 && b.im == 0) return {a.re / ::fabs(b.re), a.im / ::fabs(b.re)};
  if (::fabs(b.re) >= ::fabs(b.im)) {
    const T ratio = b.im / b.re, scale = 1 / (b.re + b.im * ratio);
    return {(a.re + a.im * ratio) * scale, (a.im - a.re * ratio) * scale};
  }
  const T ratio = b.re / b.im, scale = 1 / (b.im + b.re * ratio);
  return {(a.re * ratio + a.im) * scale, (a.im * ratio - a.re) * scale};
}

template <class T> complex<T> reciprocal(complex<T> z) {
  if (::fabs(z.im) <= ::fabs(z.re)) {
    const T ratio = z.im / z.re, divisor = z.re + z.im * ratio;
    return {1 / divisor, -ratio / divisor};
  }
  const T ratio = z.re / z.im, divisor = z.re * ratio + z.im;
  return {ratio / divisor, -1 / divisor};
}

template <class T> complex<T> sign(complex<T> z) {
  const T length = abs(z);
  if (isinf(z.re) != isinf(z.im)) {
    return isinf(z.re) ? complex<T>{sign(z.re), 0} : complex<T>{0, sign(z.im)};
  }
  return length == 0 ? complex<T>{0, 0} : complex<T>{z.re / length, z.im / length};
}

template <class T> complex<T> sqrt(complex<T> z) {
  const auto [x, y] = z;
  if (isinf(y)) return {::fabs(y), y};
  if (x == 0 && y == 0) return {0, y};
  // The larger part is sqrt((|x| + |z|) / 2), scaled so that it cannot overflow or underflow.
  const T larger = is_large(z) ? 2 * ::sqrt((::fabs(x) / 4 + ::hypot(x / 4, y / 4)) / 2)
                               : ::sqrt(2 * (::fabs(x) + abs(z))) / 2;
  const T smaller = ::fabs(y) / (2 * larger);
  return x >= 0 ? complex<T>{larger, ::copysign(smaller, y)}
                : complex<T>{smaller, ::copysign(larger, y)};
}

template <class T> complex<T> exp(complex<T> z) {
  const auto [x, y] = z;
  if (y == 0) return {::exp(x), y};
  if (isinf(x) && !isfinite(y)) return x < 0 ? complex<T>{0, 0} : complex<T>{x, y - y};
  // e^x may overflow where its products with the cosine and the sine do not.
  const T first = ::exp(x > 80 ? x / 2 : x), second = x > 80 ? first : 1;
  return {first * ::cos(y) * second, first * ::sin(y) * second};
}

template <class T> complex<T> expm1(complex<T> z) {
  const T sine = ::sin(z.im / 2);
  return {::expm1(z.re) * ::cos(z.im) - 2 * sine * sine, ::exp(z.re) * ::sin(z.im)};
}

template <class T> complex<T> log(complex<T> z) {
  const T angle = ::atan2(z.im, z.re), length = abs(z);
  if (is_large(z)) return {::log(::hypot(z.re / 2, z.im / 2)) + ::log(T(2)), angle};
  if (!(length > T(0.75) && length < T(1.5))) return {::log(length), angle};
  const T a = ::fmax(::fabs(z.re), ::fabs(z.im)), b = ::fmin(::fabs(z.re), ::fabs(z.im));
  return {::log1p((a - 1) * (a + 1) + b * b) / 2, angle};
}

template <class T> complex<T> log1p(complex<T> z) {
  return {::log(::hypot(z.re + 1, z.im)), ::atan2(z.im, z.re + 1)};
}
template <class T> complex<T> scaled(complex<T> z, double by) {
  return {z.re * T(by), z.im * T(by)};
}
template <class T> complex<T> exp2(complex<T> z) { return exp(scaled(z, .693147180559945309417)); }
template <class T> complex<T> log2(complex<T> z) { return scaled(log(z), 1.44269504088896340736); }
template <class T> complex<T> log10(complex<T> z) { return scaled(log(z), .434294481903251827651); }

template <class T> complex<T> pow(complex<T> base, complex<T> exponent) {
  constexpr complex<T> one{1, 0};
  if (exponent.re == 0 && exponent.im == 0) return one;
  if (base.re == 0 && base.im == 0) {
    const T value = exponent.re > 0 ? T(0) : base.re / base.re;
    return {value, value};
  }
  if (exponent.im != 0 || !(::fabs(exponent.re) < 100) || exponent.re != ::trunc(exponent.re)) {
    return exp(multiply(exponent, log(base)));
  }
  if (exponent.re == 1) return base;
  if (exponent.re == 2) return square(base);
  if (exponent.re == 3) return multiply(base, square(base));
  complex<T> result = one;
  for (int left = int(::fabs(exponent.re)); left; left >>= 1, base = square(base)) {
    if (left & 1) result = multiply(result, base);
  }
  return exponent.re < 0 ? divide(one, result) : result;
}

template <class T> complex<T> sinh(complex<T> z) {
  const auto [x, y] = z;
  if (isinf(x) && !isfinite(y)) return {::fabs(x), y - y};
  return {zero_wins(::sinh(x), ::cos(y)), zero_wins(::cosh(x), ::sin(y))};
}

template <class T> complex<T> cosh(complex<T> z) {
  const auto [x, y] = z;
  if (isinf(x) && !isfinite(y)) return {::fabs(x), y - y};
  return {::cosh(x) * ::cos(y), zero_wins(::sinh(x), ::sin(y))};
}

template <class T> complex<T> tanh(complex<T> z) {
  const auto [x, y] = z;
  if (y == 0) return {::tanh(x), y};
  if (x == 0) return {x, ::tan(y)};
  if (::fabs(x) > 22 && (isinf(x) || isfinite(y))) {
    return {sign(x), zero_wins(4 * ::sin(y) * ::cos(y), ::exp(-2 * ::fabs(x)))};
  }
  const T sine = ::sinh(x), cosine = ::cos(y), divisor = sine * sine + cosine * cosine;
  return {sine * ::cosh(x) / divisor, ::sin(y) * cosine / divisor};
}

// asin and acos are Kahan's formulas, from the square roots of 1 - z and 1 + z.
template <class T> complex<T> asin(complex<T> z) {
  const auto [x, y] = z;
  if (x == 0) return {x, ::asinh(y)};
  if (is_large(z)) return {::atan2(x, ::fabs(y)), ::copysign(log(z).re + ::log(T(2)), y)};
  const auto a = sqrt(complex<T>{1 - x, -y}), b = sqrt(complex<T>{1 + x, y});
  return {::atan2(x, a.re * b.re - a.im * b.im), ::asinh(a.re * b.im - a.im * b.re)};
}

template <class T> complex<T> acos(complex<T> z) {
  const auto [x, y] = z;
  if (x == 0) return {::acos(x), -::asinh(y)};
  if (is_large(z)) return {::atan2(::fabs(y), x), -asin(z).im};
  const auto a = sqrt(complex<T>{1 - x, -y}), b = sqrt(complex<T>{1 + x, y});
  return {2 * ::atan2(a.re, b.re), ::asinh(b.re * a.im - b.im * a.re)};
}

template <class T> complex<T> atanh(complex<T> z) {
  const auto [x, y] = z;
  if (x == 0) return {x, ::atan(y)};
  if (is_large(z)) {
    const T length = abs(z), right_angle = ::copysign(::acos(T(0)), y);
    if (isinf(z)) return {::copysign(T(0), x), isnan(y) ? y : right_angle};
    return {x / length / length, right_angle - y / length / length};
  }
  // Near the pole, the square of the distance to it could underflow.
  const T a = ::fabs(x), distance = ::hypot(1 - a, y);
  const T size = distance < T(0.25) ? (::log(::hypot(1 + a, y)) - ::log(distance)) / 2
                                    : ::log1p(4 * a / ((1 - a) * (1 - a) + y * y)) / 4;
  return {::copysign(size, x), ::atan2(2 * y, (1 - a) * (1 + a) - y * y) / 2};
}

template <class T> complex<T> acosh(complex<T> z) {
  const auto angle = acos(z);
  return {::fabs(angle.im), ::copysign(angle.re, z.im)};
}

// Each of these odd functions is its twin, mirrored in the diagonal.
template <class T> complex<T> sin(complex<T> z) { return swapped(sinh(swapped(z))); }
template <class T> complex<T> tan(complex<T> z) { return swapped(tanh(swapped(z))); }
template <class T> complex<T> asinh(complex<T> z) { return swapped(asin(swapped(z))); }
template <class T> complex<T> atan(complex<T> z) { return swapped(atanh(swapped(z))); }
template <class T> complex<T> cos(complex<T> z) { return conj(cosh(swapped(z))); }

}  // namespace op
