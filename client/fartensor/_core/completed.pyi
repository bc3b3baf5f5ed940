from fartensor._core.store import Store as Store
from fartensor._methods import Tensor as Tensor
