# docs/testing.md describes these targets.

# The race detector needs cgo, and cgo needs a C compiler.
RACE := $(shell [ "$$(go env CGO_ENABLED)" = 1 ] && command -v "$$(go env CC | cut -d' ' -f1)" >/dev/null && echo -race)
PACKAGES ?= ./...
TESTFLAGS ?=

.PHONY: build test jars lint test-compose

build:
	go build -o zkconsumer ./cmd/zkconsumer

test: jars
	@go test $(RACE) -timeout 14m $(TESTFLAGS) $(PACKAGES); status=$$?; \
	[ -n "$(RACE)" ] || echo "Left out: the race detector, which needs cgo and a C compiler."; \
	go run ./internal/realcluster/prepare -report; \
	exit $$status

# Fetches the servers and compiles the Java drivers, once, so that no test waits for that.
jars:
	@go run ./internal/realcluster/prepare

lint:
	go vet ./...
	golangci-lint run

test-compose: build
	bash deploy/test-compose ./zkconsumer
