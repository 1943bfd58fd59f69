# docs/testing.md describes these targets.

# The race detector needs cgo, and cgo needs a C compiler.
RACE := $(shell [ "$$(go env CGO_ENABLED)" = 1 ] && command -v "$$(go env CC | cut -d' ' -f1)" >/dev/null && echo -race)
MODULES := . test bench examples/sqlite
TESTFLAGS ?=
# For make chaos and make sim. The seed 0 picks one.
SEED ?= 0
FAULTS ?=
MOVES ?= 10
# ZooKeeper, Coordinator, Migration or Mutants. Empty runs all four.
TARGET ?=
# For make bench: see docs/performance.md.
BENCHFLAGS ?=

.PHONY: build test sim mutants chaos bench jars lint test-compose

build:
	go build -o zkconsumer ./cmd/zkconsumer

# One module after the other: the first keeps every core busy, which the second one's servers would take for faults.
# The longest packages start first, each one that computes beside one that mostly waits. make lint runs go vet.
# SQLite's driver is slow to compile with the race detector, so its example goes without.
# Left to itself, the race detector makes each process idle for a second before it exits.
test: export GORACE := atexit_sleep_ms=0 $(GORACE)
test: jars
	@status=0; go test -vet=off $(RACE) -timeout 14m $(TESTFLAGS) ./... || status=1; \
	go test -C test -vet=off $(RACE) -timeout 14m $(TESTFLAGS) ./chaos ./versions ./coordinator ./tools ./failover ./mirror ./migration ./zookeeper ./release ./... || status=1; \
	go test -C examples/sqlite -vet=off $(TESTFLAGS) ./... || status=1; \
	[ -n "$(RACE)" ] || echo "Left out: the race detector, which needs cgo and a C compiler."; \
	go run -C test ./realcluster/prepare -report; \
	exit $$status

chaos: jars
	go test -C test -count=1 -v -timeout 0 -run 'Test$(TARGET)' ./chaos -chaos.seed=$(SEED) -chaos.faults=$(or $(FAULTS),200) -chaos.moves=$(MOVES) -chaos.mutants $(TESTFLAGS)

sim:
	go test -C test -count=1 -v -timeout 0 -run TestSimulation ./sim -sim.seed=$(SEED) -sim.faults=$(or $(FAULTS),10000) $(TESTFLAGS)

mutants:
	go test -C test -count=1 -v -timeout 0 ./mutants -mutants $(TESTFLAGS)

bench:
	go run -C bench . $(BENCHFLAGS)

# Fetches the servers, compiles the Java drivers and archives their classes, once, so that no test waits for that.
jars:
	@go run -C test ./realcluster/prepare

# golangci-lint caches findings by content but keeps their paths, so with one cache for two checkouts it
# looks for nolint comments in the wrong one.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/.lintcache
lint:
	@status=0; for module in $(MODULES); do \
		(cd $$module && go mod tidy -diff && go vet ./... && golangci-lint run) || { echo "lint fails in $$module"; status=1; }; \
	done; exit $$status

test-compose: build
	bash deploy/test-compose ./zkconsumer

VERSION ?= $(shell git describe --tags --always --dirty)

.PHONY: dist test-install
test-install:
	bash deploy/test-install

dist:
	bash deploy/dist $(VERSION)
