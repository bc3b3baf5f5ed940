// Running sums and products of floats, which overflow and underflow where NumPy's do.

namespace running {

// The range of normal numbers, less a margin for rounding and for a complex number's two parts.
template <class T> constexpr T LEAST = same<T, float> ? 0x1p-123 : 0x1p-1019;
template <class T> constexpr T MOST = same<T, float> ? 0x1p+125 : 0x1p+1021;

template <class T> T size_of(T x) { return op::abs(x); }
template <class T> T size_of(complex<T> z) { return op::maximum(op::abs(z.re), op::abs(z.im)); }

// Whether `count` terms like this could overflow. Those that are not finite add up in any order.
template <class T> bool is_vast(T x, int64 count) {
  return op::isfinite(x) && op::abs(x) * T(count) > MOST<T>;
}
template <class T> bool is_vast(complex<T> z, int64 count) {
  return is_vast(z.re, count) || is_vast(z.im, count);
}

// While all running products are, so is any product of neighbouring factors within the range.
template <class T> bool is_moderate(T x) {
  using Size = decltype(size_of(x));
  constexpr Size most = same<Size, float> ? 0x1p60 : 0x1p500;
  return 1 / most < size_of(x) && size_of(x) < most;
}

// Whether the sizes of further factors can no longer matter; and all that then matters of one.
template <class T> bool is_stuck(T x) { return x == 0 || !op::isfinite(x); }
template <class T> T sign_of(T x) { return is_stuck(x) ? x : op::sign(x); }
template <class T> bool is_stuck(complex<T> z) { return size_of(z) == 0 || op::isnan(z); }
template <class T> complex<T> sign_of(complex<T> z) {
  return op::isfinite(z) ? complex<T>{1, 0} : z;
}

// It sums up a run of a lane, as it `take`s each element. It can then `leap` a product from the
// run's start to its end, unless the product might leave its dtype's range on the way.
template <class T> struct Product {
  using Size = decltype(size_of(T{}));
  T total = cast<T>(1), signs = cast<T>(1);
  Size least = 1, most = 1;

  void take(T x) {
    total = op::multiply(total, x);
    signs = op::multiply(signs, sign_of(x));
    least = op::minimum(least, size_of(total));
    most = op::maximum(most, size_of(total));
  }
  bool leap(T& carry) const {
    const Size size = size_of(carry);
    const bool in_range = least > LEAST<Size> && size * least > LEAST<Size>;
    if (is_stuck(carry)) carry = op::multiply(carry, signs);
    else if (in_range && size * most < MOST<Size>) carry = op::multiply(carry, total);
    // A product that fades can stay a subnormal for ever, by rounding alone. That is worth no walk.
    else if (!(size * most <= LEAST<Size>)) return false;
    else if (size * least != 0) carry = op::multiply(carry, total);
    else carry = op::multiply(op::multiply(carry, signs), T{});
    return true;
  }
};

}  // namespace running
