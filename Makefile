PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Stubs demand a runtime as new as their generator, so it is old on purpose. It conflicts with a
# current protobuf and has an environment of its own.
GENERATOR := grpcio-tools==1.66.2
NATIVE := $(wildcard native/*/*)
FUZZ_SOURCES := $(wildcard tests/fuzz/*.cpp tests/fuzz/*.h)
FUZZ_SECONDS ?= 60
SHUFFLES ?= 200
SEED ?= 0
JOBS ?= 3
# Tests start hundreds of processes, each of which would otherwise compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE
SANITIZE := -g -O1 -DFLEETFEED_SANITIZE -fsanitize=address,undefined -fno-sanitize-recover=all
KERNEL_TESTS := tests/native tests/dataset/formats $(patsubst %,tests/dataset/%.py,test_dataset \
	test_streaming loading/test_loading batching/test_prefetch paddle/test_slots_shuffle paddle/test_tdm)
PROTOC = .venv-protoc/bin/python -m grpc_tools.protoc -Isrc \
	--python_out=$(1) --pyi_out=$(1) $(patsubst %,src/fleetfeed/%,$(wildcard proto/*.proto)) && \
	.venv-protoc/bin/python -m grpc_tools.protoc -Isrc \
	--grpc_python_out=$(1) $(patsubst %,src/fleetfeed/%,$(shell grep -l '^service' proto/*.proto))

.PHONY: demo test test-heavy peers lint format proto check-proto bench bench-scale fuzz sanitize chaos

demo: $(VENV)/.installed
	$(BIN)/fleetfeed demo

test: $(VENV)/.installed
	$(BIN)/pytest -n $(JOBS)

test-heavy: peers
	PATH="$$PATH:$(CURDIR)/build/peers/bin" $(BIN)/pytest -n $(JOBS) --dist loadgroup -m heavy --durations 10

peers: $(VENV)/.peers build/peers/bin/weed

lint: $(VENV)/.installed $(VENV)/.lint check-proto
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/clang-format --dry-run --Werror $(NATIVE) $(FUZZ_SOURCES)
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: $(VENV)/.lint
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
	$(BIN)/clang-format -i $(NATIVE) $(FUZZ_SOURCES)

proto: .venv-protoc/.installed
	$(call PROTOC,src)

check-proto: .venv-protoc/.installed
	rm -rf build/stubs && mkdir -p build/stubs
	$(call PROTOC,build/stubs)
	diff -r -x '*.proto' -x '__*' build/stubs/fleetfeed/proto proto || \
		{ echo 'The stubs are stale: run make proto'; exit 1; }

bench: $(VENV)/.bench
	$(BIN)/python benchmarks/run.py
	$(BIN)/python benchmarks/formats.py

bench-scale: $(VENV)/.installed
	$(BIN)/python benchmarks/scale.py

chaos: $(VENV)/.installed
	$(BIN)/python tests/support/chaos.py $(SHUFFLES) $(SEED)

fuzz: build/fuzz/parser build/fuzz/rows
	for fuzzer in $^; do mkdir -p $$fuzzer.corpus && \
		$$fuzzer $$fuzzer.corpus -max_total_time=$(FUZZ_SECONDS) -seed=$(SEED) -max_len=600 -use_value_profile=1 \
			-dict=tests/fuzz/tokens.dict -artifact_prefix=$$fuzzer. -verbosity=0 -print_funcs=0 \
			-print_final_stats=1 || exit 1; done

build/fuzz/%: tests/fuzz/%.cpp $(FUZZ_SOURCES) $(NATIVE)
	mkdir -p $(@D)
	clang++ -std=c++17 $(SANITIZE) -fsanitize=fuzzer -Inative $< -o $@

# A copy of the package with instrumented kernels comes first on the path. Python itself is not
# instrumented, so the runtimes are preloaded and what it never frees is not reported.
sanitize: $(VENV)/.installed
	rm -rf build/sanitize && mkdir -p build/sanitize && cp -rL src/fleetfeed build/sanitize/
	rm -f build/sanitize/fleetfeed/*.so
	g++ -std=c++17 $(SANITIZE) -O0 -g1 -shared -fPIC -fvisibility=hidden $$($(BIN)/pybind11-config --includes) \
		-Inative native/bindings/module.cpp -o build/sanitize/fleetfeed/_native.so
	export PYTHONPATH=build/sanitize PYTHONMALLOC=malloc \
		ASAN_OPTIONS=detect_leaks=0:log_path=build/sanitize/report \
		UBSAN_OPTIONS=log_path=build/sanitize/report \
		LD_PRELOAD="$$(g++ -print-file-name=libasan.so) $$(g++ -print-file-name=libstdc++.so)" && \
		$(BIN)/python -c 'import fleetfeed._native as n; assert "sanitize" in n.__file__' && \
		$(BIN)/pytest --capture=sys $(KERNEL_TESTS) || { cat build/sanitize/report.*; exit 1; }

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml setup.py $(NATIVE) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[test]'
	touch $@

$(VENV)/.lint: requirements/lint.txt | $(VENV)/.installed
	$(BIN)/pip install --quiet --requirement $<
	touch $@

# TorchRec asks for FBGEMM's CUDA build, and works with the one for CPUs.
$(VENV)/.peers: requirements/peers.txt | $(VENV)/.lint
	$(BIN)/pip install --quiet --no-compile --requirement $<
	$(BIN)/pip install --quiet --no-compile --no-deps torchrec==1.9.2
	touch $@

$(VENV)/.bench: requirements/bench.txt | $(VENV)/.peers
	$(BIN)/pip install --quiet --requirement $<
	touch $@

build/peers/bin/weed:
	micromamba create --quiet --yes --prefix $(CURDIR)/build/peers --channel conda-forge seaweedfs docker-compose

.venv-protoc/.installed: Makefile
	$(PYTHON) -m venv .venv-protoc
	.venv-protoc/bin/pip install --quiet '$(GENERATOR)'
	touch $@
