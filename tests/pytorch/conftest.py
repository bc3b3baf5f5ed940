import pytest
import torch

# Its threads spin, and would take the cores from the server.
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
