import pytest

import fartensor as ft


def pytest_addoption(parser):
    parser.addoption("--device", help="the device to test, such as cpu")


def pytest_configure(config):
    config.addinivalue_line("markers", "long: the project's own quick run leaves it out")


@pytest.fixture
def connect(request):
    """Opens a session whose default device is the one under test."""
    name = request.config.getoption("--device")
    return lambda: ft.connect(device=name, new=True)


@pytest.fixture
def device(connect):
    """The device under test, in a session that is current, and in which no failure goes unseen."""
    try:
        session = connect()
    except ft.Error as error:
        pytest.exit(str(error), pytest.ExitCode.USAGE_ERROR)
    with session:
        yield ft.zeros(0, bool).device
        session.sync()
