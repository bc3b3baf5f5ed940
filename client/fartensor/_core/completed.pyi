from fartensor._core.store import Store as Store
from fartensor._io.mounts import listdir as listdir
from fartensor._io.mounts import open_mounted as open_mounted
from fartensor._methods import Tensor as Tensor
from fartensor._saved.functions import Functions as Functions
from fartensor._saved.jobs import Jobs as Jobs
from fartensor._saved.jobs import submit as submit
