// The ops that are the same for every dtype, given its comparisons; and those of reductions.

namespace op {

template <class A, class B> bool not_equal(A a, B b) { return !equal(a, b); }
template <class A, class B> bool greater(A a, B b) { return less(b, a); }
template <class A, class B> bool greater_equal(A a, B b) { return less_equal(b, a); }

template <class T> T maximum(T a, T b) { return isnan(a) || less_equal(b, a) ? a : b; }
template <class T> T minimum(T a, T b) { return isnan(a) || less_equal(a, b) ? a : b; }
template <class T> T fmax(T a, T b) { return isnan(b) || less_equal(b, a) ? a : b; }
template <class T> T fmin(T a, T b) { return isnan(b) || less_equal(a, b) ? a : b; }
template <class T> T clip(T x, T low, T high) { return minimum(maximum(x, low), high); }
template <class T> T where(bool condition, T a, T b) { return condition ? a : b; }

template <class T> bool sorts_before(T a, T b) { return less(a, b) || (isnan(b) && !isnan(a)); }

// Complex numbers sort by which parts are NaN (none, im, re, both), and then by the other parts.
template <class T> int nan_class(complex<T> z) { return 2 * isnan(z.re) + isnan(z.im); }
template <class T> complex<T> without_nans(complex<T> z) {
  return {isnan(z.re) ? 0 : z.re, isnan(z.im) ? 0 : z.im};
}
template <class T> bool sorts_before(complex<T> a, complex<T> b) {
  if (nan_class(a) != nan_class(b)) return nan_class(a) < nan_class(b);
  return less(without_nans(a), without_nans(b));
}

template <class T> auto squared_length(T x) {
  if constexpr (is_complex<T>) return x.re * x.re + x.im * x.im;
  else return x * x;
}

// A sum, and the same sum with its terms shrunk. Terms meet in another order than NumPy's, and a
// part of them could overflow where the whole does not.
template <class T> struct Total { T plain, shrunk; };
constexpr float HEADROOM = 0x1p64f;

template <class T> Total<T> term(T x) {
  constexpr float by = 1 / HEADROOM;
  if constexpr (is_complex<T>) return {x, {x.re * by, x.im * by}};
  else return {x, x * by};
}
template <class T> Total<T> add(Total<T> a, Total<T> b) {
  return {add(a.plain, b.plain), add(a.shrunk, b.shrunk)};
}
template <class T> T value_of(Total<T> x) {
  return isfinite(x.plain) ? x.plain : x.shrunk * HEADROOM;
}
template <class T> complex<T> value_of(Total<complex<T>> z) {
  return {value_of(Total<T>{z.plain.re, z.shrunk.re}), value_of(Total<T>{z.plain.im, z.shrunk.im})};
}

template <class T> struct Found { T value; int64 index; };

// Of two candidates: a NaN, else the one that is `ahead`, else the earlier.
template <class T> Found<T> choose(Found<T> a, Found<T> b, bool ahead) {
  if (isnan(a.value) != isnan(b.value)) return isnan(a.value) ? a : b;
  if (isnan(a.value) || equal(a.value, b.value)) return a.index < b.index ? a : b;
  return ahead ? a : b;
}
template <class T> Found<T> argmin(Found<T> a, Found<T> b) {
  return choose(a, b, less(a.value, b.value));
}
template <class T> Found<T> argmax(Found<T> a, Found<T> b) {
  return choose(a, b, less(b.value, a.value));
}

}  // namespace op
