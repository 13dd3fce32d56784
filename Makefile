# Every target installs what it needs into .venv and .tools, given Go, C and C++
# compilers and Python 3.11 or later.
PYTHON ?= python3
SOAK ?= 10m
FUZZ ?= 30s
GOLANGCI := .tools/v2.16.0/golangci-lint
# Spark needs Java 17 or later. If there is none, one is installed.
JAVA = $(shell java -version 2>&1 | grep -Eq 'version "(1[7-9]|[2-9][0-9])' || echo .tools/java)

.PHONY: build demo test test-engines test-torch lint soak fuzz bench clean

build:
	go build -o bin/flightsrv ./cmd/flightsrv

demo: build .venv/.demo
	.venv/bin/python examples/python/demo.py

test: build .venv/.test
	go test -tags invariants ./...
	go test -tags invariants -race -short ./engine/... ./flight/... ./store/...
	CGO_ENABLED=0 go test ./internal/sql
	.venv/bin/pytest -q

# Ray, Spark, JDBC, DuckDB 1.5, a real model, and each way of installing the package.
test-engines: build .venv/.engines .tools/duckdb-1 .tools/jdbc.jar $(JAVA)
	PYTHONPATH=$(abspath .tools/duckdb-1) .venv/bin/pytest -q tests/client/test_duckdb*.py
	$(if $(JAVA),JAVA_HOME=$(abspath $(JAVA))/lib/jvm) .venv/bin/pytest -q tests/engines --ignore tests/engines/test_torch.py

test-torch: build .tools/torch
	LD_LIBRARY_PATH=$(abspath .tools/torch/lib) .tools/torch/bin/python -m pytest -q tests/engines/test_torch.py

lint: $(GOLANGCI) .venv/.engines
	$(GOLANGCI) run
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy

soak:
	GREBE_SOAK=$(SOAK) go test -tags invariants -timeout 0 -count 1 -p 1 ./engine/modeltest ./tests/chaos

fuzz:
	go test -list '^Fuzz' ./... | awk '/^Fuzz/ { names[n++] = $$1 } /^ok/ { while (n) print $$2, names[--n] }' | \
		while read package name; do go test -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZ) $$package || exit 1; done

bench: build .venv/.bench
	go build -o bin/ ./bench/grebebench ./bench/bucket
	.venv/bin/python -m bench $(ARGS)

clean:
	rm -rf bin .venv .tools .bench

.venv/.pip:
	$(PYTHON) -m venv .venv
	.venv/bin/pip install -q 'pip>=25.1'
	touch $@

.venv/.demo .venv/.test .venv/.engines .venv/.bench: .venv/.%: pyproject.toml .venv/.pip
	.venv/bin/pip install -q --group $*
	touch $@

.tools/duckdb-1: pyproject.toml .venv/.pip
	.venv/bin/pip install -q --upgrade --target $@ --group duckdb-1
	touch $@

.tools/jdbc.jar:
	curl -fsS --retry 3 --create-dirs -o $@.part \
		https://repo.maven.apache.org/maven2/org/apache/arrow/flight-sql-jdbc-driver/18.3.0/flight-sql-jdbc-driver-18.3.0.jar
	echo '3f418b46c880e263558c5de669bdbede2c5d4375527ced116fb29f795b03704c  $@.part' | sha256sum -c --quiet
	mv $@.part $@

$(GOLANGCI):
	GOBIN=$(abspath $(@D)) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(notdir $(@D))

# These two need micromamba. PyPI's torch for Linux would bring gigabytes of CUDA.
.tools/java:
	micromamba create -q -y -p $(abspath $@) -c conda-forge openjdk=17

.tools/torch: pyproject.toml
	micromamba create -q -y -p $(abspath $@) -c conda-forge python=3.11 'pip>=25.1' 'pytorch=2.13=cpu_generic*'
	$@/bin/python -m pip install -q --root-user-action ignore --group torch
	touch $@
