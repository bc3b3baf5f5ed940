# Each target sets up the virtual environment that it needs, under .venvs/.

PYTHON ?= python3
CUDA ?= 12
VENVS := .venvs
# pip installs this first, so that its settings can choose a build for the CPU.
TORCH ?= torch==2.13.0
# INSTALLER=uv is several times quicker, but does not read pip's settings.
INSTALLER ?= pip
install_pip = $(1)/bin/pip install --quiet --no-compile
install_uv = $(1)/bin/pip install --quiet uv && $(1)/bin/uv pip install --quiet --python $(1)
# The tests start hundreds of processes, and without bytecode each would compile the project anew.
unexport PYTHONDONTWRITEBYTECODE

TESTING := $(VENVS)/test+test-notebook+test-nvrtc+test-web
PYTEST := -m pytest --numprocesses auto --maxprocesses 4
# The compiled modules lie beside their sources, and serve every environment of one Python.
BUILDER := $(VENVS)/build-$(shell $(PYTHON) -c 'import sys; print(sys.implementation.cache_tag)')
CYTHON := $(shell find backends client formats protos server -name '*.pyx' -o -name '*.px[di]')
HEADERS := $(shell find backends client formats protos server -name '*.h')
# What reaches the Python that stands in for the compiled modules, by each of its paths.
FALLBACK_TESTS := tests/test_compiled.py tests/protos/test_codec.py \
	$(addprefix tests/client/core/test_,failures.py layout.py selections.py tensor.py views.py) \
	$(addprefix tests/client/link/test_,naming.py outbox.py resume.py) \
	tests/client/autograd/test_writes.py tests/client/numpy/test_elementwise.py \
	tests/server/doors/grpc/test_protocol.py \
	$(addprefix tests/server/engine/test_,fusion.py requests.py scheduler.py)

.PHONY: demo compiled test test-uncompiled test-fallbacks test-thorough test-cluster test-torch
.PHONY: test-torch-quick test-numpy test-gpu test-oldest
.PHONY: lint docs bench stress fuzz bench-gpu protos lock clean
.DELETE_ON_ERROR:
# Every install writes the project's metadata to the same folder.
.NOTPARALLEL:
.PRECIOUS: $(VENVS)/%/ready

demo: UNLESS_COMPILED := || echo "Going on without the compiled modules."
demo: $(VENVS)/demo+jit/ready
	$(<D)/bin/python examples/digits.py

compiled: $(BUILDER)/compiled

test: $(TESTING)/ready
	FARTENSOR_COMPILED=1 $(<D)/bin/python $(PYTEST) $(ARGS)

# As where there is no C compiler: the whole suite, and the part of it that CI has time for.
test-uncompiled: $(TESTING)/ready
	FARTENSOR_COMPILED=0 $(<D)/bin/python $(PYTEST) $(ARGS)

test-fallbacks: $(TESTING)/ready
	FARTENSOR_COMPILED=0 $(<D)/bin/python $(PYTEST) -m 'not gpu' $(FALLBACK_TESTS) $(ARGS)

# The suite with its long tests, and with every dtype on the stand-in for a GPU.
test-thorough: $(TESTING)/ready
	FARTENSOR_COMPILED=1 $(<D)/bin/python $(PYTEST) --thorough $(ARGS)

# The tests on a Dask cluster that are too long for `make test`, the conformance suite among them.
test-cluster: $(VENVS)/test/ready
	$(<D)/bin/python -m pytest tests/cluster $(ARGS)

# Comparisons with PyTorch and with models from their hubs, and the part that CI has time for.
test-torch: $(VENVS)/test-torch/ready
	$(<D)/bin/python -m pytest --thorough tests/pytorch $(ARGS)

test-torch-quick: $(VENVS)/test+torch/ready
	$(<D)/bin/python -m pytest tests/pytorch/test_device.py tests/pytorch/test_training.py $(ARGS)

# NumPy's own installed tests, with fartensor in its place.
test-numpy: $(VENVS)/test/ready
	$(<D)/bin/python -m tests.numpys $(ARGS)

lint: $(VENVS)/lint/ready
	$(<D)/bin/ruff check
	$(<D)/bin/ruff format --check
	$(<D)/bin/mypy
	$(<D)/bin/lint-imports
	PATH="$(<D)/bin:$$PATH" cython-lint $(CYTHON)

docs: $(VENVS)/lint/ready
	FARTENSOR_COMPILED=0 $(<D)/bin/python docs/generate_api.py > docs/api.md
	FARTENSOR_COMPILED=0 $(<D)/bin/python docs/generate_coverage.py

bench: $(VENVS)/bench/ready
	$(<D)/bin/python -m benchmarks $(ARGS)

stress: $(VENVS)/test/ready
	$(<D)/bin/python -m benchmarks.stress $(ARGS)

# An hour of fuzzing, or as long as ARGS="--seconds N" says. It needs clang.
fuzz: $(VENVS)/fuzz/ready
	$(<D)/bin/python -m fuzz $(ARGS)

# These two need a GPU, and fail without one. For CUDA 13, add CUDA=13.
test-gpu: $(VENVS)/test+cuda$(CUDA)/ready
	$(<D)/bin/python -m pytest --gpu $(ARGS)

bench-gpu: $(VENVS)/test+cuda$(CUDA)/ready
	$(<D)/bin/python -m benchmarks.gpu

# The tests, with every direct dependency at its lower bound. The oldest wheels need Python 3.11.
test-oldest: compiled
	$(PYTHON) -m venv --clear $(VENVS)/oldest
	export FARTENSOR_EXTENSIONS=skip; $(call install_uv,$(VENVS)/oldest) \
		--compile-bytecode --resolution lowest-direct --editable '.[test,test-notebook,test-nvrtc]'
	$(VENVS)/oldest/bin/python $(PYTEST) $(ARGS)

# Generated code refuses a protobuf older than its generator, so this is the oldest generator.
protos:
	$(PYTHON) -m venv --clear $(VENVS)/protos
	$(VENVS)/protos/bin/pip install --quiet grpcio-tools==1.62.3
	$(VENVS)/protos/bin/python -m grpc_tools.protoc -Iprotos --python_out=protos --pyi_out=protos \
		protos/fartensor_protos/v1/service.proto

lock:
	$(PYTHON) -m venv --clear $(VENVS)/lock
	$(VENVS)/lock/bin/pip install --quiet uv
	$(VENVS)/lock/bin/python docker/lock.py > docker/locked.txt

clean:
	rm -rf $(VENVS) build dist fartensor.egg-info
	rm -f $(patsubst %.pyx,%.*.so,$(filter %.pyx,$(CYTHON)))

# An environment's name is its extras, joined by plus signs. Only what is imported gets bytecode.
COMMA := ,
define environment
$(PYTHON) -m venv --clear $(@D)
$(if $(findstring torch,$(@D)),$(call install_pip,$(@D)) $(TORCH))
export FARTENSOR_EXTENSIONS=skip; \
	$(call install_$(INSTALLER),$(@D)) --editable '.[$(subst +,$(COMMA),$(notdir $(@D)))]'
touch $@
endef

$(VENVS)/%/ready: pyproject.toml setup.py | $(BUILDER)/compiled
	$(environment)

$(VENVS)/lint/ready: pyproject.toml setup.py
	$(environment)

BUILD_REQUIRES := import sys, tomllib; \
	print(*tomllib.load(sys.stdin.buffer)["build-system"]["requires"], sep="\n")
$(BUILDER)/requirements.txt: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(PYTHON) -c '$(BUILD_REQUIRES)' < $< > $@
	$(call install_$(INSTALLER),$(@D)) --requirement $@

# Only the modules that a change affects are built again.
$(BUILDER)/compiled: $(BUILDER)/requirements.txt setup.py $(CYTHON) $(HEADERS)
	FARTENSOR_EXTENSIONS=required $(@D)/bin/python -W 'ignore:setup.py install' setup.py --quiet \
		build_ext --inplace $(if $(filter setup.py %.txt,$?),--force) && touch $@ $(UNLESS_COMPILED)
