PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Stubs demand a runtime as new as their generator, so it is old on purpose. It conflicts with a
# current protobuf and has an environment of its own.
GENERATOR := grpcio-tools==1.66.2
NATIVE := $(wildcard dataset/native/*)
PROTOC = .venv-protoc/bin/python -m grpc_tools.protoc -Isrc \
	--python_out=$(1) --pyi_out=$(1) $(patsubst %,src/fleetfeed/%,$(wildcard proto/*.proto)) && \
	.venv-protoc/bin/python -m grpc_tools.protoc -Isrc \
	--grpc_python_out=$(1) $(patsubst %,src/fleetfeed/%,$(shell grep -l '^service' proto/*.proto))

.PHONY: demo test test-heavy lint format proto check-proto bench fuzz sanitize chaos

demo: $(VENV)/.installed
	$(BIN)/fleetfeed demo

test: $(VENV)/.installed
	$(BIN)/pytest

test-heavy: $(VENV)/.installed $(VENV)/.paddle
	$(BIN)/pytest -m heavy

lint: $(VENV)/.installed $(VENV)/.lint check-proto
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/clang-format --dry-run --Werror $(NATIVE)
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: $(VENV)/.lint
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
	$(BIN)/clang-format -i $(NATIVE)

proto: .venv-protoc/.installed
	$(call PROTOC,src)

check-proto: .venv-protoc/.installed
	rm -rf build/stubs && mkdir -p build/stubs
	$(call PROTOC,build/stubs)
	diff -r -x '*.proto' -x '__*' build/stubs/fleetfeed/proto proto || \
		{ echo 'The stubs are stale: run make proto'; exit 1; }

bench: $(VENV)/.installed $(VENV)/.paddle
	$(BIN)/python benchmarks/run.py

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml setup.py $(NATIVE) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[test]'
	touch $@

$(VENV)/.lint $(VENV)/.paddle: $(VENV)/.%: pyproject.toml | $(VENV)/.installed
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@

.venv-protoc/.installed: Makefile
	$(PYTHON) -m venv .venv-protoc
	.venv-protoc/bin/pip install --quiet '$(GENERATOR)'
	touch $@
