// The distributions, under the names of their ops. Parameters are within their domains, which for
// some include NaN and infinity; every loop must end for those too.

namespace rng {

constexpr double two_pi = 6.283185307179586;

// In [0, 1).
template <class T> T random(Stream& s) {
  if constexpr (same<T, float>) return float(s.bits() >> 40) * 0x1p-24f;
  else return double(s.bits() >> 11) * 0x1p-53;
}

// In (0, 1], and finer near 0, so that its logarithm has a long tail.
template <class T> T positive(Stream& s) { return T(s.bits() | 1) * T(0x1p-64); }

// In (0, 1).
inline double interior(Stream& s) { return double(s.bits() >> 11 | 1) * 0x1p-53; }

template <class T> T standard_exponential(Stream& s) { return 0 - log(positive<T>(s)); }

// Box and Muller, 1958.
template <class T> T standard_normal(Stream& s) {
  const T radius = sqrt(2 * standard_exponential<T>(s));
  return radius * cos(T(two_pi) * random<T>(s));
}

// Four floats or two doubles, from one block of bits.
template <class T> using Several = Pack<T, 16 / sizeof(T)>;

template <class T, class Make> Several<T> several(Stream& s, Make make) {
  const Block b = s.next();
  if constexpr (same<T, float>) return {make(b.x, 0), make(b.y, 1), make(b.z, 2), make(b.w, 3)};
  else return {make(uint64(b.y) << 32 | b.x, 0), make(uint64(b.w) << 32 | b.z, 1)};
}

inline float fraction(uint32 bits) { return float(bits >> 8) * 0x1p-24f; }
inline double fraction(uint64 bits) { return double(bits >> 11) * 0x1p-53; }
inline float exponential(uint32 bits) { return 0 - log((float(bits) + 0.5f) * 0x1p-32f); }
inline double exponential(uint64 bits) { return 0 - log(double(bits | 1) * 0x1p-64); }

template <class T> Several<T> random_pack(Stream& s) {
  return several<T>(s, [](auto bits, int) { return fraction(bits); });
}

template <class T> Several<T> standard_exponential_pack(Stream& s) {
  return several<T>(s, [](auto bits, int) { return exponential(bits); });
}

template <class T> Several<T> standard_normal_pack(Stream& s) {
  const auto make = [](auto bits, int k) { return k % 2 ? fraction(bits) : exponential(bits); };
  auto x = several<T>(s, make);
#pragma unroll
  for (int k = 0; k < int(16 / sizeof(T)); k += 2) {
    const T radius = sqrt(2 * x.lanes[k]), angle = T(two_pi) * x.lanes[k + 1];
    x.lanes[k] = radius * cos(angle);
    x.lanes[k + 1] = radius * sin(angle);
  }
  return x;
}

template <class T, int count> void store(Pack<T, count> values, T* out, int64 room) {
  if (room >= count) {
    *(Pack<T, count>*)out = values;
    return;
  }
#pragma unroll
  for (int k = 0; k < count; ++k) {
    if (k < room) out[k] = values.lanes[k];
  }
}

template <class T> T laplace(Stream& s) {
  const T size = standard_exponential<T>(s);
  return s.bits() & 1 ? size : -size;
}

template <class T> T lognormal(Stream& s, T mean, T sigma) {
  return exp(mean + sigma * standard_normal<T>(s));
}

template <class T> T standard_cauchy(Stream& s) { return tan(two_pi / 2 * (interior(s) - 0.5)); }
template <class T> T gumbel(Stream& s) { return -log(-log(interior(s))); }
template <class T> T rayleigh(Stream& s) { return sqrt(2 * standard_exponential<T>(s)); }
template <class T> T pareto(Stream& s, T a) { return expm1(standard_exponential<T>(s) / a); }
template <class T> T power(Stream& s, T a) { return exp(-standard_exponential<T>(s) / a); }

template <class T> T weibull(Stream& s, T a) {
  return a == 0 ? 0 : exp(log(standard_exponential<T>(s)) / a);
}

template <class T> T logistic(Stream& s) {
  const double u = interior(s);
  return log(u / (1 - u));
}

template <class T> T triangular(Stream& s, T left, T mode, T right) {
  const T u = random<T>(s), width = right - left, below = (mode - left) / width;
  if (u <= below) return left + width * sqrt(u * below);
  return right - width * sqrt((1 - u) * ((right - mode) / width));
}

// Michael, Schucany and Haas, 1976. The two roots are `mean` over and times one ratio.
template <class T> T wald(Stream& s, T mean, T scale) {
  const T x = standard_normal<T>(s), y = mean / scale * x * x / 2;
  const T ratio = 1 + y + sqrt(y) * sqrt(y + 2);
  return interior(s) * (1 + ratio) < 1 ? mean * ratio : mean / ratio;
}

// Best and Fisher, 1979, with no difference that cancels for a small `kappa`.
inline double centred_vonmises(Stream& s, double kappa) {
  if (kappa < 1e-8) return two_pi * (random<double>(s) - 0.5);
  if (!(kappa <= 1e6)) return standard_normal<double>(s) / sqrt(kappa);
  const double r = (1 + sqrt(1 + 4 * kappa * kappa)) / (2 * kappa);
  const double rho = 1 / (r + sqrt(r / kappa)), peak = (1 + rho * rho) / (2 * rho);
  while (true) {
    const double z = cos(two_pi / 2 * random<double>(s)), cosine = (1 + peak * z) / (peak + z);
    const double c = kappa * (peak - cosine);
    if (log(c / positive<double>(s)) + 1 < c) continue;
    const double angle = acos(fmin(fmax(cosine, -1.0), 1.0));
    return s.bits() & 1 ? angle : -angle;
  }
}

template <class T> T vonmises(Stream& s, T mu, T kappa) {
  const T angle = mu + centred_vonmises(s, kappa);
  return angle - two_pi * rint(angle / two_pi);
}

// Marsaglia and Tsang, 2000.
template <class T> T gamma_from_one(Stream& s, T shape) {
  const T d = shape - T(1) / 3, c = 1 / (3 * sqrt(d));
  while (true) {
    const T x = standard_normal<T>(s), root = 1 + c * x, v = root * root * root;
    if (root <= 0) continue;
    const T u = positive<T>(s), square = x * x;
    if (u < 1 - T(0.0331) * square * square) return d * v;
    if (log(u) < square / 2 + d * (1 - v + log(v))) return d * v;
  }
}

template <class T> T standard_gamma(Stream& s, T shape) {
  if (shape == 0) return 0;
  if (!(shape < 1)) return gamma_from_one(s, shape);
  const T larger = gamma_from_one(s, shape + 1);
  return larger * exp(-standard_exponential<T>(s) / shape);
}

// `scale` times the logarithm of a gamma variate. With a tiny shape the variate underflows, and
// even its logarithm may; a scale as tiny keeps the ratios of such variates.
inline double log_gamma(Stream& s, double shape, double scale) {
  if (shape == 0) return log(0.0);
  if (!(shape < 1)) return scale * log(gamma_from_one(s, shape));
  const double larger = log(gamma_from_one(s, shape + 1));
  return scale * larger - standard_exponential<double>(s) * (scale / shape);
}

template <class T> T beta(Stream& s, T a, T b) {
  const double scale = fmin(fmax(a, b), 1.0), first = log_gamma(s, a, scale);
  return 1 / (1 + exp((log_gamma(s, b, scale) - first) / scale));
}

template <class T> T standard_t(Stream& s, T df) {
  const T numerator = standard_normal<T>(s);
  return numerator * sqrt(df / 2 / standard_gamma(s, df / 2));
}

inline void dirichlet(Stream s, const double* alpha, int64 count, double* out) {
  double scale = 0, largest = log(0.0), total = 0;
  for (int64 k = 0; k < count; ++k) scale = fmin(fmax(scale, alpha[k]), 1.0);
  for (int64 k = 0; k < count; ++k) largest = fmax(largest, out[k] = log_gamma(s, alpha[k], scale));
  for (int64 k = 0; k < count; ++k) total += out[k] = exp((out[k] - largest) / scale);
  for (int64 k = 0; k < count; ++k) out[k] = scale ? out[k] / total : 0;
}

inline double chisquare(Stream& s, double df) { return 2 * standard_gamma(s, df / 2); }

template <class T> T f(Stream& s, T dfnum, T dfden) {
  const T numerator = chisquare(s, dfnum) / dfnum;
  return numerator / (chisquare(s, dfden) / dfden);
}

template <class T> T integers(Stream& s, T low, T high) {
  const uint64 span = uint64(high) - uint64(low);
  uint64 mask = span, offset;
  for (int shift = 1; shift < 64; shift *= 2) mask |= mask >> shift;
  do offset = s.bits() & mask;
  while (offset > span);
  return T(uint64(low) + offset);
}

// Fisher and Yates, inside out.
inline void permutation(Stream s, int64 n, int64* out) {
  for (int64 k = 0; k < n; ++k) {
    const int64 place = integers<int64>(s, 0, k);
    if (place < k) out[k] = out[place];
    out[place] = k;
  }
}

inline int64 saturated(double count) { return count < 0x1p63 ? int64(count) : int64(~0ull >> 1); }

inline double trials_to_success(Stream& s, double p) {
  return floor(standard_exponential<double>(s) / -log1p(-p)) + 1;
}

template <class T> T geometric(Stream& s, double p) { return saturated(trials_to_success(s, p)); }

// A geometric count, whose probability is (1 - p) to a uniform power.
template <class T> T logseries(Stream& s, double p) {
  return geometric<T>(s, exp(random<double>(s) * log1p(-p)));
}

// Devroye, 1986, with proposals from a Pareto distribution that is cut off at 2^63.
template <class T> T zipf(Stream& s, double a) {
  const double rate = a - 1, share = expm1(-rate * log(0x1p63)), bound = -expm1(-rate * log(2.0));
  while (true) {
    const double k = floor(exp(-log1p(random<double>(s) * share) / rate));
    if (random<double>(s) * k * -expm1(-rate * log1p(1 / k)) <= bound) return saturated(k);
  }
}

// The logarithm of Poisson's probability. Stirling's series lets its large terms cancel on paper.
inline double log_poisson(double k, double mean) {
  const double m = k + 1;
  if (m < 16) return k * log(mean) - mean - lgamma(m);
  const double series = (1.0 / 12 - (1.0 / 360 - 1 / (1260 * m * m)) / (m * m)) / m;
  return k * log1p((mean - m) / m) + (m - mean) - log(two_pi * m) / 2 - series;
}

// Counts arrivals if few are expected; otherwise Hormann's PTRS, 1993.
template <class T> T poisson(Stream& s, double mean) {
  if (mean < 10) {
    T count = 0;
    for (double time = 0; (time += standard_exponential<double>(s)) < mean;) ++count;
    return count;
  }
  const double b = 0.931 + 2.53 * sqrt(mean), a = -0.059 + 0.02483 * b;
  const double height = 1.1239 + 1.1328 / (b - 3.4), sure = 0.9277 - 3.6224 / (b - 2);
  while (true) {
    const double u = random<double>(s) - 0.5, v = positive<double>(s), edge = 0.5 - fabs(u);
    const double k = floor((2 * a / edge + b) * u + mean + 0.43);
    if (k < 0 || (edge < 0.013 && v > edge)) continue;
    if (edge >= 0.07 && v <= sure) return saturated(k);
    if (log(v * height / (a / (edge * edge) + b)) <= log_poisson(k, mean)) return saturated(k);
  }
}

template <class T> T negative_binomial(Stream& s, double n, double p) {
  return poisson<T>(s, standard_gamma(s, n) * ((1 - p) / p));
}

// Where the Poisson count might not fit, one degree of freedom more or less is lost in rounding.
template <class T> T noncentral_chisquare(Stream& s, T df, T nonc) {
  if (!(df > 1) && nonc < 1e18) return chisquare(s, df + 2 * poisson<double>(s, nonc / 2));
  const T shifted = standard_normal<T>(s) + sqrt(nonc);
  return shifted * shifted + chisquare(s, df < 1 ? 0 : df - 1);
}

template <class T> T noncentral_f(Stream& s, T dfnum, T dfden, T nonc) {
  const T numerator = noncentral_chisquare(s, dfnum, nonc) / dfnum;
  return numerator / (chisquare(s, dfden) / dfden);
}

// For p up to a half. Counts successes if few are expected; otherwise Hormann's BTRS, 1993.
inline int64 rarer_outcomes(Stream& s, double n, double p) {
  const double mean = n * p;
  if (mean == 0) return 0;
  if (mean < 10) {
    int64 count = 0;
    for (double left = n; (left -= trials_to_success(s, p)) >= 0;) ++count;
    return count;
  }
  const double spread = sqrt(mean * (1 - p)), b = 1.15 + 2.53 * spread;
  const double a = -0.0873 + 0.0248 * b + 0.01 * p;
  const double height = (2.83 + 5.1 / b) * spread, sure = 0.92 - 4.2 / b;
  // Up to a constant factor, the probability is that of two Poisson counts.
  const auto weight = [=](double k) { return log_poisson(k, mean) + log_poisson(n - k, n - mean); };
  while (true) {
    const double u = random<double>(s) - 0.5, v = positive<double>(s), edge = 0.5 - fabs(u);
    const double k = floor((2 * a / edge + b) * u + mean + 0.5);
    if (k < 0 || k > n) continue;
    if (edge >= 0.07 && v <= sure) return int64(k);
    const double relative = weight(k) - weight(floor((n + 1) * p));
    if (log(v * height / (a / (edge * edge) + b)) <= relative) return int64(k);
  }
}

template <class T> T binomial(Stream& s, int64 n, double p) {
  const int64 rarer = rarer_outcomes(s, n, fmin(p, 1 - p));
  return p <= 0.5 ? rarer : n - rarer;
}

inline void multinomial(Stream s, int64 n, const double* p, int64 count, int64* out) {
  double left = 1;
  for (int64 k = 0; k < count - 1; ++k) {
    n -= out[k] = p[k] == 0 ? 0 : binomial<int64>(s, n, p[k] < left ? p[k] / left : 1);
    left -= p[k];
  }
  out[count - 1] = n;
}

// The logarithm of the probability of `k` successes in `n` trials, whose odds are `yes` to `no`.
inline double log_binomial(double k, double n, double yes, double no) {
  const double each = n / (yes + no);
  return log_poisson(k, each * yes) + log_poisson(n - k, each * no) - log_poisson(n, n);
}

// Devroye's rejection for any log-concave law on the integers, 1987.
template <class T> T hypergeometric(Stream& s, double good, double bad, double taken) {
  const double lowest = fmax(taken - bad, 0.0), highest = fmin(taken, good);
  if (lowest >= highest) return highest;
  const double all = good + bad, left = all - taken;
  const auto weight = [=](double k) {
    return log_binomial(k, good, taken, left) + log_binomial(taken - k, bad, taken, left);
  };
  const double mode = int64(taken + 1) * int64(good + 1) / int64(all + 2), top = weight(mode);
  const double peak = exp(top - log_binomial(taken, all, taken, left)), flat = 1 + peak / 2;
  while (true) {
    const double u = random<double>(s) * (flat + 1);
    const double beyond = u < flat ? 0 : standard_exponential<double>(s);
    const double distance = rint((fmin(u, flat) + beyond) / peak);
    const double k = s.bits() & 1 ? mode + distance : mode - distance;
    if (k < lowest || k > highest) continue;
    if (log(positive<double>(s)) - beyond <= weight(k) - top) return k;
  }
}

inline void multivariate_hypergeometric(
    Stream s, const int64* colors, int64 count, int64 taken, int64* out) {
  int64 others = 0;
  for (int64 k = 0; k < count; ++k) others += colors[k];
  for (int64 k = 0; k < count; ++k) {
    others -= colors[k];
    taken -= out[k] = hypergeometric<int64>(s, colors[k], others, taken);
  }
}

}  // namespace rng
