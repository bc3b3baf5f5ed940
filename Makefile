# Each target sets up the virtual environment that it needs, under .venvs/.

PYTHON ?= python3
CUDA ?= 12
VENVS := .venvs
# INSTALLER=uv is several times quicker, but does not read pip's settings.
INSTALLER ?= pip
install_pip = $(1)/bin/pip install --quiet --no-compile
install_uv = $(1)/bin/pip install --quiet uv && $(1)/bin/uv pip install --quiet --python $(1)
# The tests start hundreds of processes, and without bytecode each would compile the project anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-standin test-cluster test-torch lint docs bench stress test-gpu bench-gpu test-oldest protos clean
.DELETE_ON_ERROR:
.PRECIOUS: $(VENVS)/%/ready

demo: $(VENVS)/demo+jit/ready
	$(<D)/bin/python examples/digits.py

test: $(VENVS)/test+test-notebook+test-nvrtc+test-web/ready
	$(<D)/bin/python -m pytest --numprocesses auto --maxprocesses 4 $(ARGS)

# The conformance suite on the stand-in for a GPU, in every dtype.
test-standin: $(VENVS)/test/ready
	$(<D)/bin/python -m pytest --numprocesses auto --every-dtype tests/backends/test_conformance.py $(ARGS)

# The tests on a Dask cluster that are too long for `make test`, the conformance suite among them.
test-cluster: $(VENVS)/test/ready
	$(<D)/bin/python -m pytest tests/cluster $(ARGS)

# Comparisons with PyTorch and with distilgpt2, which are too large a download for `make test`.
test-torch: $(VENVS)/test-torch/ready
	$(<D)/bin/python -m pytest tests/pytorch $(ARGS)

lint: $(VENVS)/lint/ready
	$(<D)/bin/ruff check
	$(<D)/bin/ruff format --check
	$(<D)/bin/mypy
	$(<D)/bin/lint-imports

docs: $(VENVS)/lint/ready
	$(<D)/bin/python docs/generate_api.py > docs/api.md

bench: $(VENVS)/bench/ready
	$(<D)/bin/python -m benchmarks $(ARGS)

stress: $(VENVS)/test/ready
	$(<D)/bin/python -m benchmarks.stress $(ARGS)

# These two need a GPU, and fail without one. For CUDA 13, add CUDA=13.
test-gpu: $(VENVS)/test+cuda$(CUDA)/ready
	$(<D)/bin/python -m pytest --gpu $(ARGS)

bench-gpu: $(VENVS)/test+cuda$(CUDA)/ready
	$(<D)/bin/python -m benchmarks.gpu

# The tests, with every direct dependency at its lower bound. The oldest wheels need Python 3.11.
test-oldest:
	$(PYTHON) -m venv --clear $(VENVS)/oldest
	$(call install_uv,$(VENVS)/oldest) \
		--compile-bytecode --resolution lowest-direct --editable '.[test,test-notebook,test-nvrtc]'
	$(VENVS)/oldest/bin/python -m pytest --numprocesses auto --maxprocesses 4 $(ARGS)

# Generated code refuses a protobuf older than its generator, so this is the oldest generator.
protos:
	$(PYTHON) -m venv --clear $(VENVS)/protos
	$(VENVS)/protos/bin/pip install --quiet grpcio-tools==1.62.3
	$(VENVS)/protos/bin/python -m grpc_tools.protoc -Iprotos --python_out=protos --pyi_out=protos \
		protos/fartensor_protos/v1/service.proto

clean:
	rm -rf $(VENVS) build dist

# An environment's name is its extras, joined by plus signs. Only what is imported gets compiled.
COMMA := ,
$(VENVS)/%/ready: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(call install_$(INSTALLER),$(@D)) --editable '.[$(subst +,$(COMMA),$*)]'
	touch $@
