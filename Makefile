# Every target installs what it needs into .venv and .tools, given Go, a C
# compiler and Python 3.11 or later.
PYTHON ?= python3
SOAK ?= 10m
GOLANGCI := .tools/v2.16.0/golangci-lint

.PHONY: build demo test lint soak bench clean

build:
	go build -o bin/flightsrv ./cmd/flightsrv

demo: build .venv/.demo
	.venv/bin/python examples/python/demo.py

test: build .venv/.test
	go test -tags invariants ./...
	go test -tags invariants -race -short ./engine/... ./flight/... ./store/...
	.venv/bin/pytest -q

lint: $(GOLANGCI) .venv/.test
	$(GOLANGCI) run
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy

soak:
	GREBE_SOAK=$(SOAK) go test -tags invariants -timeout 0 -count 1 ./engine/modeltest

bench: build .venv/.bench
	go build -o bin/grebebench ./bench/grebebench
	.venv/bin/python -m bench $(ARGS)

clean:
	rm -rf bin .venv .tools .bench

.venv/.pip:
	$(PYTHON) -m venv .venv
	.venv/bin/pip install -q 'pip>=25.1'
	touch $@

.venv/.demo .venv/.test .venv/.bench: .venv/.%: pyproject.toml .venv/.pip
	.venv/bin/pip install -q --group $*
	touch $@

$(GOLANGCI):
	GOBIN=$(abspath $(@D)) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(notdir $(@D))
