# Each target sets up the virtual environment that it needs, under .venvs/.

PYTHON ?= python3
VENVS := .venvs

.PHONY: demo test lint bench test-oldest protos clean
.DELETE_ON_ERROR:
.PRECIOUS: $(VENVS)/%/ready

demo: $(VENVS)/demo/ready
	$(VENVS)/demo/bin/python examples/digits.py

test: $(VENVS)/test/ready
	$(VENVS)/test/bin/python -m pytest --numprocesses auto --maxprocesses 4 $(ARGS)

lint: $(VENVS)/lint/ready
	$(VENVS)/lint/bin/ruff check
	$(VENVS)/lint/bin/ruff format --check
	$(VENVS)/lint/bin/mypy
	$(VENVS)/lint/bin/lint-imports

bench: $(VENVS)/bench/ready
	$(VENVS)/bench/bin/python -m benchmarks $(ARGS)

# The tests, with every direct dependency at its lower bound. The oldest wheels need Python 3.11.
test-oldest:
	$(PYTHON) -m venv --clear $(VENVS)/oldest
	$(VENVS)/oldest/bin/pip install --quiet uv
	$(VENVS)/oldest/bin/uv pip install --quiet --python $(VENVS)/oldest/bin/python \
		--compile-bytecode --resolution lowest-direct --editable '.[test]'
	$(VENVS)/oldest/bin/python -m pytest --numprocesses auto --maxprocesses 4 $(ARGS)

# Generated code refuses a protobuf older than its generator, so this is the oldest generator.
protos:
	$(PYTHON) -m venv --clear $(VENVS)/protos
	$(VENVS)/protos/bin/pip install --quiet grpcio-tools==1.62.3
	$(VENVS)/protos/bin/python -m grpc_tools.protoc -Iprotos --python_out=protos --pyi_out=protos \
		protos/fartensor_protos/v1/service.proto

clean:
	rm -rf $(VENVS) build dist

# The environment of each name has the extra of that name.
$(VENVS)/%/ready: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --editable '.[$*]'
	touch $@
