PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Stubs demand a runtime as new as their generator, so it is old on purpose. It conflicts with a
# current protobuf and has an environment of its own.
GENERATOR := grpcio-tools==1.66.2
NATIVE := $(sort $(shell find native -name '*.cpp' -o -name '*.h'))
NATIVE_TESTS := $(wildcard tests/fuzz/*.cpp tests/fuzz/*.h tests/native/*.cpp)
HEADERS := $(filter %.h,$(NATIVE) $(NATIVE_TESTS))
BINDINGS := $(patsubst %.cpp,%.o,$(filter native/bindings/%.cpp,$(NATIVE)))
KERNELS := $(filter-out $(BINDINGS),$(patsubst %.cpp,%.o,$(filter %.cpp,$(NATIVE))))
# The benchmarks compare with this commit.
BASELINE := 3b5a3a1
FUZZ_SECONDS ?= 60
SHUFFLES ?= 200
SEED ?= 0
# More than the cores of a small machine, since many tests wait for a timeout.
JOBS ?= 5
HOST := $(shell uname -m)
ARCH ?= $(HOST)
DIST ?= dist
PYTHON_VERSION ?= $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_python_version())')
# Pythons are named by version and processor.
OLDEST := 3.10-$(HOST)
NEWEST := 3.14-$(HOST)
EMULATED := 3.14-aarch64
# A wheel's folder also names its optimisation level, so that a test's wheel never reaches dist/.
wheel_of = build/wheels/$(1)-O$(or $(FLEETFEED_OPTIMISATION),$(2))/.built
PACKAGED := README.md LICENSE MANIFEST.in pyproject.toml setup.py $(NATIVE) \
	$(shell find -L src/fleetfeed -name '*.py' -o -name '*.pyi' -o -name '*.proto')
# uv unpacks torch and its like several times as fast as pip, and makes an environment at once.
UV := $(BIN)/uv
INSTALL = $(UV) pip install --quiet --python $(@D)
NEW_VENV = $(UV) venv --quiet --clear $(@D) --python
CONDA := micromamba create --quiet --yes --channel conda-forge
# Tests start hundreds of processes, each of which would otherwise compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE
SANITIZE := -DFLEETFEED_SANITIZE -fsanitize=address,undefined -fno-sanitize-recover=all
# These cases start several trainers or loop in Python, and quicker ones run the same kernels.
TINY_PIECES := (untidy_files and 97])
WITHOUT_SLOWEST := -k 'not (2-grpc or 3-auto or groups_resume or formed_locally or shuffled_alone \
	or trainers_shuffles or ranks_that_disagree or features_differ or no_trainer_sees \
	or all_read_their_files or ranks_that_differ or ranks_whose_ids or $(TINY_PIECES) \
	or test_selection_memory or (selections_are_the_same and shuffled-) or limit_too_small \
	or half_of_the_rows or paddles_methods or (wide_tidy and not [0]) \
	or (need_no_shuffle and not True))'
KERNEL_TESTS := tests/native tests/dataset/formats $(patsubst %,tests/dataset/%.py,test_dataset \
	test_streaming loading/test_loading batching/test_prefetch paddle/test_slots_shuffle paddle/test_tdm \
	store/test_spilling shuffle/test_groups shuffle/test_large_groups) tests/dataset/features \
	tests/dataset/joins/test_results.py::test_random_tables_join_as_in_pandas $(WITHOUT_SLOWEST)
# The kernels that have code for x86-64 alone: text, TFRecord's CRC, rows, the order and lookups.
PORTABLE_TESTS := tests/native $(patsubst %,tests/dataset/%.py,test_dataset features/test_counting \
	$(addprefix formats/test_,formats more_formats plain_lines csv_dialects)) $(WITHOUT_SLOWEST)
# Hadoop's real client comes with pyspark, which that environment lacks.
LOWEST_TESTS := tests/client tests/server tests/dataset/formats tests/dataset/io tests/cli \
	tests/heavy/test_s3.py tests/heavy/test_process_group.py::test_a_group_on_two_hosts \
	tests/heavy/test_launchers.py::test_torchs_variables_without_an_agent \
	$(addprefix tests/heavy/test_torch.py::test_,tensors_share_the_batchs_memory_and_move_together \
		embedding_bags_sum_each_rows_ids persistent_workers_never_serve_a_stale_epoch) \
	-k 'not ((test_hadoop and real) or across_hosts or $(TINY_PIECES))'
# What a new Python tends to break: asyncio, forks, pickles, annotations and its own zstd.
NEWEST_TESTS := tests/common tests/test_pickles.py tests/client/test_collectives.py \
	$(patsubst %,tests/dataset/%.py,test_sharing formats/test_formats batching/test_prefetch) \
	tests/dataset/store/test_spilling.py::test_a_folder_in_memory_warns \
	tests/test_docstrings.py::test_the_examples_print_what_they_show \
	tests/dataset/shuffle/test_same_host.py::test_the_transport_changes_nothing_but_how_rows_travel
# What another processor could change: the order, hashes, parsing and rounding.
# Python is very slow under qemu, so the tests that loop in it run once or not at all.
EMULATED_TESTS := tests/native $(patsubst %,tests/dataset/features/test_%.py,expressions saved_features) \
	-k 'not (equally_likely or neighbour or six_decimals or features_differ or damaged_anywhere \
		or every_length or the_reference and not [0])'
PROTOC = .venv-protoc/bin/python -m grpc_tools.protoc -Isrc \
	--python_out=$(1) --pyi_out=$(1) $(patsubst %,src/fleetfeed/%,$(wildcard proto/*.proto)) && \
	.venv-protoc/bin/python -m grpc_tools.protoc -Isrc \
	--grpc_python_out=$(1) $(patsubst %,src/fleetfeed/%,$(shell grep -l '^service' proto/*.proto))
OPTIONS = $(BIN)/python tools/write_options.py

.PHONY: demo test test-heavy peers lint format proto check-proto options bench bench-scale fuzz sanitize chaos \
	sanitize-threads test-portable docs test-lowest test-newest test-aarch64 test-kubernetes wheel sdist \
	bench-growth downloads test-encrypted chaos-encrypted

demo: $(VENV)/.installed
	$(BIN)/fleetfeed demo

test: $(VENV)/.installed
	$(BIN)/pytest -n $(JOBS) --dist loadgroup -m 'not (heavy or slow or kubernetes)'

test-heavy: peers
	PATH="$$PATH:$(CURDIR)/build/peers/bin" \
		$(BIN)/pytest -n $(JOBS) --dist loadgroup -m 'heavy or slow' --durations 10

# The fault matrix. Shared memory is left out, since each trainer has a host of its own.
test-encrypted: $(VENV)/.installed
	$(BIN)/pytest -n $(JOBS) --encrypted -m '' tests/faults tests/dataset/shuffle -k 'row_ and not (auto or same_host)'

test-kubernetes: $(VENV)/.installed build/kubernetes/bin/kubelet
	PATH="$(CURDIR)/build/kubernetes/bin:$$PATH" $(BIN)/pytest -m kubernetes tests/kubernetes

test-lowest: .venv-lowest/.wheel build/peers/bin/weed
	PATH="$$PATH:$(CURDIR)/build/peers/bin" \
		$(<D)/bin/pytest -n $(JOBS) --dist loadgroup -m '' $(LOWEST_TESTS)

test-newest: .venv-newest/.wheel
	$(<D)/bin/pytest -n $(JOBS) $(NEWEST_TESTS)

test-aarch64: .venv-aarch64/.wheel
	$(<D)/bin/python -m pytest -n $(JOBS) $(EMULATED_TESTS)

wheel: $(call wheel_of,$(PYTHON_VERSION)-$(ARCH),3)
	mkdir -p $(DIST) && cp -v $(<D)/*.whl $(DIST)/

sdist: build/sdist/.built
	mkdir -p $(DIST) && cp -v $(<D)/*.tar.gz $(DIST)/

peers: $(VENV)/.peers build/peers/bin/weed build/paddle2/.installed

# What CI fetches while it compiles.
downloads: build/peers/bin/weed build/paddle2/.installed \
	$(patsubst %,.venv-%/.installed,lowest docs protoc wheel) \
	$(patsubst %,build/compilers/%/.installed,$(HOST) aarch64) \
	$(patsubst %,build/pythons/%/.installed,$(NEWEST) $(EMULATED))

lint: $(VENV)/.installed $(VENV)/.lint check-proto
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/clang-format --dry-run --Werror $(NATIVE) $(NATIVE_TESTS)
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(OPTIONS) | diff - dataset/options.py || { echo 'The options are stale: run make options'; exit 1; }

format: $(VENV)/.lint
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
	$(BIN)/clang-format -i $(NATIVE) $(NATIVE_TESTS)

# --strict lets a faulty docstring pass, and a page that is not in the navigation.
docs: .venv-docs/.installed
	mkdir -p build
	PATH="$(CURDIR)/.venv-docs/bin:$$PATH" zensical build --strict --clean 2> build/docs.log || \
		{ cat build/docs.log; exit 1; }
	! grep '^griffe:' build/docs.log
	grep -o '[a-z/_-]*\.md$$' mkdocs.yml | sort > build/nav.txt
	cd docs && find * -name '*.md' | sort | diff - ../build/nav.txt

proto: .venv-protoc/.installed
	$(call PROTOC,src)

options: $(VENV)/.lint
	mkdir -p build && $(OPTIONS) > build/options.py && mv build/options.py dataset/options.py

check-proto: .venv-protoc/.installed
	rm -rf build/stubs && mkdir -p build/stubs
	$(call PROTOC,build/stubs)
	diff -r -x '*.proto' -x '__*' build/stubs/fleetfeed/proto proto || \
		{ echo 'The stubs are stale: run make proto'; exit 1; }

bench: $(VENV)/.bench .venv-daft/.installed build/baseline/.installed build/paddle2/.installed
	$(BIN)/python benchmarks/run.py $(PARTS)

bench-scale: $(VENV)/.installed
	$(BIN)/python benchmarks/scale.py $(PARTS)

bench-growth: $(VENV)/.installed
	$(BIN)/python benchmarks/growth.py

chaos chaos-encrypted: $(VENV)/.installed
	$(BIN)/python tests/support/chaos.py $(SHUFFLES) $(SEED) --jobs=$(JOBS) $(if $(findstring encrypted,$@),--encrypted)

fuzz: build/fuzz/parser build/fuzz/rows build/fuzz/shared
	for fuzzer in $^; do mkdir -p $$fuzzer.corpus && \
		$$fuzzer $$fuzzer.corpus -max_total_time=$(FUZZ_SECONDS) -seed=$(SEED) -max_len=600 -use_value_profile=1 \
			-dict=tests/fuzz/tokens.dict -artifact_prefix=$$fuzzer. -verbosity=0 -print_funcs=0 \
			-print_final_stats=1 || exit 1; done

# Python itself is not instrumented, so the runtimes are preloaded and what it never frees is not
# reported. It allocates so often that recording whole stacks would slow the tests.
sanitize: build/sanitize/_native.so
	$(call copy_package,$(<D))
	rm -f $(<D)/report.*
	export PYTHONPATH=$(<D) PYTHONMALLOC=malloc \
		ASAN_OPTIONS=detect_leaks=0:malloc_context_size=2:log_path=$(<D)/report UBSAN_OPTIONS=log_path=$(<D)/report \
		LD_PRELOAD="$$(g++ -print-file-name=libasan.so) $$(g++ -print-file-name=libstdc++.so)" && \
		$(call test_kernels,$(<D),$(KERNEL_TESTS)) || { cat $(<D)/report.*; exit 1; }

sanitize-threads: build/threads/threads
	TSAN_OPTIONS=halt_on_error=1 $<

# The kernels as processors other than x86-64 run them: without their SIMD code.
test-portable: build/portable/_native.so
	! objdump --disassemble $< | grep -q %ymm
	$(call copy_package,$(<D))
	export PYTHONPATH=$(<D) && $(call test_kernels,$(<D),$(PORTABLE_TESTS))

# A copy of the package with other kernels, to come first on Python's path.
copy_package = rm -rf $(1)/fleetfeed && cp -rL src/fleetfeed $(1)/ && rm -f $(1)/fleetfeed/*.so && \
	cp $(1)/_native.so $(1)/fleetfeed/
test_kernels = $(BIN)/python -c 'import fleetfeed._native as n; assert "$(1)" in n.__file__' && \
	$(BIN)/pytest --capture=sys $(2)

# Each of these builds has a folder and a compiler command of its own.
EXTENSION = -O0 -fPIC -fvisibility=hidden $$($(BIN)/pybind11-config --includes)
build/fuzz/%: COMPILE = clang++ $(SANITIZE) -g -O1 -fsanitize=fuzzer
build/sanitize/%: COMPILE = g++ $(SANITIZE) -g1 $(EXTENSION)
build/portable/%: COMPILE = g++ -DFLEETFEED_PORTABLE -Wall -Wextra -Werror $(EXTENSION)
build/threads/%: COMPILE = g++ -g1 -O1 -fsanitize=thread -pthread

define object_rule
build/$(1)/%.o: %.cpp $(HEADERS) Makefile | $(VENV)/.installed
	mkdir -p $$(@D)
	$$(COMPILE) -std=c++17 -Inative -c $$< -o $$@
endef
$(foreach build,fuzz sanitize portable threads,$(eval $(call object_rule,$(build))))

build/sanitize/_native.so build/portable/_native.so: build/%/_native.so: \
		$(addprefix build/%/,$(BINDINGS) $(KERNELS))
	$(COMPILE) -shared $^ -o $@

build/fuzz/parser build/fuzz/rows build/fuzz/shared: build/fuzz/%: build/fuzz/tests/fuzz/%.o \
		$(addprefix build/fuzz/,$(KERNELS))
	$(COMPILE) $^ -o $@

build/threads/threads: $(addprefix build/threads/,tests/native/threads.o $(KERNELS))
	$(COMPILE) $^ -o $@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(UV): | $(BIN)/pip
	$(BIN)/pip install --quiet uv

$(VENV)/.installed: pyproject.toml setup.py $(NATIVE) | $(UV)
	$(INSTALL) --reinstall-package fleetfeed --editable '.[test]'
	touch $@

$(VENV)/.lint: requirements/lint.txt | $(VENV)/.installed
	$(INSTALL) --requirement $<
	touch $@

# TorchRec asks for FBGEMM's CUDA build, and works with the one for CPUs.
$(VENV)/.peers: requirements/peers.txt | $(VENV)/.lint
	$(INSTALL) --requirement $<
	$(INSTALL) --no-deps torchrec==1.9.2
	touch $@

$(VENV)/.bench: requirements/bench.txt | $(VENV)/.peers
	$(INSTALL) --requirement $<
	touch $@

build/baseline/.installed: | $(BIN)/pip
	rm -rf $(@D) && mkdir -p $(@D)/source
	git archive $(BASELINE) | tar -x -C $(@D)/source
	$(BIN)/pip install --quiet --no-deps --target $(@D) $(@D)/source
	touch $@

build/paddle2/.installed: requirements/paddle2.txt | $(UV)
	$(UV) pip install --quiet --python $(VENV) --no-deps --target $(@D) --requirement $<
	touch $@

build/peers/bin/weed:
	$(CONDA) --prefix $(CURDIR)/build/peers seaweedfs docker-compose

build/kubernetes/bin/kubelet:
	$(CONDA) --prefix $(CURDIR)/build/kubernetes kubernetes-server=1.34 kubernetes-client=1.34 etcd coredns

version_of = $(firstword $(subst -, ,$(1)))
arch_of = $(word 2,$(subst -, ,$(1)))
platform_of = linux-$(subst x86_64,64,$(1))
.PRECIOUS: build/compilers/%/.installed build/pythons/%/.installed

build/compilers/%/.installed:
	$(CONDA) --prefix $(CURDIR)/$(@D) patchelf \
		gxx_impl_$(call platform_of,$*)=15.2 sysroot_$(call platform_of,$*)=2.28
	touch $@

# numpy and gRPC expect a libstdc++, which a bare container and the emulated system lack.
build/pythons/%/.installed:
	$(CONDA) --prefix $(CURDIR)/$(@D) --platform $(call platform_of,$(call arch_of,$*)) \
		python=$(call version_of,$*) pip libstdcxx
	touch $@

build/sdist/.built: $(PACKAGED) | .venv-wheel/.installed
	rm -rf $(@D)
	.venv-wheel/bin/python -m build --quiet --sdist --outdir $(@D)
	touch $@

.SECONDEXPANSION:
build/wheels/%/.built: deploy/wheel.sh build/sdist/.built build/compilers/$$(call arch_of,$$*)/.installed \
		build/pythons/$$(call version_of,$$*)-$$(call arch_of,$$*)/.installed \
		build/pythons/$$(call version_of,$$*)-$(HOST)/.installed
	$< $(subst -O, ,$*) $(@D)
	touch $@

.venv-protoc/.installed: Makefile | $(UV)
	$(NEW_VENV) $(BIN)/python
	$(INSTALL) '$(GENERATOR)'
	touch $@

$(patsubst %,.venv-%/.installed,docs wheel daft): .venv-%/.installed: requirements/%.txt | $(UV)
	$(NEW_VENV) $(BIN)/python
	$(INSTALL) --requirement $<
	touch $@

.venv-lowest/.installed: requirements/lowest.txt build/pythons/$(OLDEST)/.installed | $(UV)
	$(NEW_VENV) build/pythons/$(OLDEST)/bin/python
	$(INSTALL) --requirement $<
	touch $@

.venv-lowest/.wheel: $(call wheel_of,$(OLDEST),0) .venv-lowest/.installed | $(UV)
	$(INSTALL) --no-deps --reinstall $(<D)/*.whl
	touch $@

.venv-newest/.wheel: $(call wheel_of,$(NEWEST),0) | $(UV)
	$(NEW_VENV) build/pythons/$(NEWEST)/bin/python
	$(INSTALL) --only-binary :all: "$$(echo $(<D)/*.whl)[test]"
	touch $@

# Optimised, since only then would the compiler fuse or vectorise in a way of its own on Arm.
.venv-aarch64/.wheel: $(call wheel_of,$(EMULATED),3) tests/support/emulated_venv.sh
	tests/support/emulated_venv.sh $(EMULATED) $(@D) "$$(echo $(<D)/*.whl)[test]"
	touch $@
