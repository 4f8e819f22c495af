# A thin front for CMakePresets.json. Each target first installs what it lacks: see docs/contributing.md.
PRESET ?= release
PREFIX ?= /usr/local
FUZZ_SECONDS ?= 600

provide := scripts/provide
configure = $(provide) build cmake --preset $(PRESET) >/dev/null
compile = $(provide) build cmake --build --preset $(PRESET)
# The sanitizers of g++ 12 cannot start where the kernel randomises addresses widely.
fixed_addresses = $(if $(filter asan tsan fuzz,$(PRESET)),$(shell setarch -R true 2>/dev/null && echo setarch -R))

full_parts := $(addprefix test-full-,library devices mpi project torch frameworks asan tsan clang arm64 fuzz)
MAKEFLAGS += --no-print-directory

.PHONY: build demo toolkits gpu-bundle test test-torch test-sanitizer-sample test-full $(full_parts) soak fuzz
.PHONY: wheel install package versus applications network scale faults figures docs lint format
.NOTPARALLEL:

build:
	@$(configure)
	@$(compile)

demo:
	@$(configure)
	@$(compile) --target tutti tutti_cli example_demo
	build/$(PRESET)/bin/tutti run -n 2 build/$(PRESET)/bin/example_demo

toolkits:
	@$(provide) toolkits true

test:
	@$(provide) test true
	@$(if $(filter clang,$(PRESET)),$(provide) fuzz true)
	@$(if $(filter arm64,$(PRESET)),scripts/arm64-libraries build/arm64-root)
	@$(configure)
	@$(compile) $(if $(TARGETS),--target $(TARGETS))
	@$(provide) test $(fixed_addresses) ctest --preset $(PRESET) $(ARGS)

test-torch:
	@$(provide) python true
	@$(configure)
	@$(compile) --target tutti_python tutti_test_devices
	@$(provide) python scripts/torch-venv build/$(PRESET) >/dev/null
	@XDG_CONFIG_HOME=$(CURDIR)/build/test-configuration $(provide) python build/torch-venv/bin/pytest -q $(ARGS)

test-sanitizer-sample:
	@scripts/sanitizer-sample

test-full: $(full_parts)

# These four select by a test's name and label, so that each test is in exactly one of them.
test-full-library: selection := -LE project -E 'devices|soak|^mpi_|^oneccl_'
test-full-devices: selection := -R 'devices|soak' -E '^mpi_|^oneccl_'
test-full-mpi: selection := -R '^mpi_|^oneccl_'
test-full-project: selection := -L project -E 'devices|soak|^mpi_|^oneccl_'

test-full-library test-full-devices test-full-mpi test-full-project: toolkits
	@FULL_TESTS=1 $(MAKE) test PRESET=release ARGS="$(selection)"

test-full-torch: toolkits
	@FULL_TESTS=1 $(MAKE) test-torch PRESET=release ARGS='--ignore tests/python/test_frameworks.py'

test-full-frameworks:
	@FULL_TESTS=1 $(MAKE) test-torch PRESET=release ARGS=tests/python/test_frameworks.py

test-full-asan test-full-tsan test-full-clang test-full-arm64: test-full-%: toolkits
	@$(MAKE) test PRESET=$*

test-full-fuzz:
	@$(MAKE) fuzz FUZZ_SECONDS=5

soak:
	@$(configure)
	@$(compile) --target test_soak
	@FULL_TESTS=1 SOAK_CALLS=$(or $(SOAK_CALLS),10000000) $(fixed_addresses) build/$(PRESET)/bin/test_soak $(ARGS)

fuzz: override PRESET := fuzz

fuzz:
	@$(provide) fuzz true
	@$(configure)
	@$(compile)
	@for target in $(or $(ARGS),$$(build/fuzz/bin/tutti_fuzz)); do \
	  echo "== $$target"; \
	  $(fixed_addresses) build/fuzz/bin/tutti_fuzz $$target -max_total_time=$(FUZZ_SECONDS) -timeout=60 \
	    -print_final_stats=1 -print_funcs=0 || exit; \
	done

# The shell leaves a ~ alone in PREFIX=~/dir.
install:
	@$(configure)
	@$(compile) --target tutti tutti_cli tutti_oneccl tutti_devices
	@$(provide) build cmake --install build/$(PRESET) --prefix "$(PREFIX:~/%=$(HOME)/%)"

package:
	@$(configure)
	@$(compile) --target tutti tutti_cli tutti_oneccl tutti_devices
	@$(provide) build cpack --config build/$(PRESET)/CPackConfig.cmake -B build/dist

gpu-bundle: toolkits
	@$(provide) python true
	@$(configure)
	@$(compile) --target tutti_python test_devices bench_device simulated_cuda
	@$(provide) python scripts/gpu-bundle build/$(PRESET)

wheel:
	@$(provide) python scripts/wheel

versus: build
	@$(provide) build python3 bench/versus/versus.py --build build/$(PRESET) $(ARGS)

applications: build
	@$(provide) test python3 bench/programs/applications.py --build build/$(PRESET) $(ARGS)

scale: build
	@$(provide) test python3 bench/network/scale.py --build build/$(PRESET) $(ARGS)

network: build
	@$(provide) test python3 bench/network/benchmark.py --build build/$(PRESET) $(ARGS)

faults:
	@$(provide) python true
	@$(configure)
	@$(compile) --target tutti tutti_cli
	@$(provide) python scripts/torch-venv build/$(PRESET) >/dev/null
	@PYTHONPATH=bench/network build/torch-venv/bin/python bench/faults/faults.py --build build/$(PRESET) $(ARGS)

figures: build
	@$(provide) python scripts/torch-venv build/$(PRESET) >/dev/null
	@$(provide) test python3 bench/figures.py --build build/$(PRESET) $(ARGS)

docs:
	@$(configure)
	@$(compile) --target tutti_cli
	@$(provide) test python3 scripts/docs.py build/$(PRESET)/bin/tutti

lint format: override PRESET := lint

lint:
	@$(provide) lint true
	@$(configure)
	@$(provide) lint scripts/lint check build/$(PRESET) $(ARGS)

format:
	@$(provide) lint scripts/lint format build/$(PRESET) $(ARGS)
