"""Random numbers that are drawn on the device, with NumPy's interfaces. See `docs/random.md`."""

from numpy.random import MT19937, PCG64, SeedSequence

from fartensor.random._generator import Generator, default_rng
from fartensor.random._global_state import GlobalState as _GlobalState
from fartensor.random._legacy import RandomState

_state = _GlobalState()

beta = _state.beta
binomial = _state.binomial
chisquare = _state.chisquare
choice = _state.choice
dirichlet = _state.dirichlet
exponential = _state.exponential
gamma = _state.gamma
geometric = _state.geometric
get_state = _state.get_state
laplace = _state.laplace
lognormal = _state.lognormal
multinomial = _state.multinomial
multivariate_normal = _state.multivariate_normal
normal = _state.normal
permutation = _state.permutation
poisson = _state.poisson
rand = _state.rand
randint = _state.randint
randn = _state.randn
random = _state.random
random_sample = _state.random_sample
seed = _state.seed
set_state = _state.set_state
shuffle = _state.shuffle
standard_exponential = _state.standard_exponential
standard_gamma = _state.standard_gamma
standard_normal = _state.standard_normal
standard_t = _state.standard_t
uniform = _state.uniform
ranf = sample = random_sample

__all__ = [
    "MT19937", "PCG64", "Generator", "RandomState", "SeedSequence", "beta", "binomial", "chisquare",
    "choice", "default_rng", "dirichlet", "exponential", "gamma", "geometric", "get_state",
    "laplace", "lognormal", "multinomial", "multivariate_normal", "normal", "permutation",
    "poisson", "rand", "randint", "randn", "random", "random_sample", "ranf", "sample", "seed",
    "set_state", "shuffle", "standard_exponential", "standard_gamma", "standard_normal",
    "standard_t", "uniform",
]  # fmt: skip
