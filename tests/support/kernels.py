"""A real Jupyter kernel, driven as a notebook's page drives it."""

from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager

from tests.support.servers import clean_environment

_OUTPUTS = {"stream", "display_data", "update_display_data", "execute_result", "error"}


class Kernel:
    """It runs this Python, in `folder`, and its first tensor connects to `server`."""

    def __init__(self, server, folder):
        # With no folders to search, no kernel that the user has installed can take the name.
        specs = KernelSpecManager(kernel_dirs=[])
        self._manager = KernelManager(kernel_name="python3", kernel_spec_manager=specs)
        env = clean_environment(
            FARTENSOR_URL=server.url, FARTENSOR_TOKEN=server.token, IPYTHONDIR=str(folder)
        )
        env.pop("MPLBACKEND", None)
        self._manager.start_kernel(cwd=folder, env=env)
        self.client = self._manager.client()
        self.client.start_channels()
        self.interrupt = self._manager.interrupt_kernel

    def __enter__(self):
        self.client.wait_for_ready()
        return self

    def __exit__(self, *exception):
        self.client.stop_channels()
        self._manager.shutdown_kernel(now=True)

    def restart(self):
        self._manager.restart_kernel()
        self.client.wait_for_ready()

    def run(self, source, watch=lambda output: None):
        """A cell's outputs, each with its `kind`. `watch` sees them as they come."""
        outputs = []

        def collect(message):
            if message["msg_type"] in _OUTPUTS:
                outputs.append(message["content"] | {"kind": message["msg_type"]})
                watch(outputs[-1])

        self.client.execute_interactive(source, output_hook=collect, stop_on_error=False)
        return outputs

    def result(self, source):
        """The text of a cell's value, or None. It must raise nothing, and warn of nothing."""
        outputs = self.run(source)
        assert not complaints(outputs)
        values = [x["data"]["text/plain"] for x in outputs if x["kind"] == "execute_result"]
        return values[0] if values else None


def complaints(outputs):
    return [x for x in outputs if x["kind"] == "error" or x.get("name") == "stderr"]
