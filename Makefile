# Debian's tools live in sbin, which sudo and CI shells often leave out.
export PATH := $(PATH):/usr/sbin:/sbin
export CGO_ENABLED := 0

# Extra flags for go test, such as TESTFLAGS='-run Upgrade -v'.
TESTFLAGS ?=
# The tests of ./test to run, without the word Test: HOST_TESTS='Tutorial|Walk'. The default is all.
HOST_TESTS ?=
RUNS ?= 5
LINT := bin/golangci-lint

.PHONY: build test test-all-steps test-kubelet test-vm walk soak test-setup bench fuzz dist lint clean

build:
	go build -ldflags='-s -w' -o bin/etcdform ./cmd/etcdform

# Each run happens even if another fails. None may come from go test's cache, which knows nothing of the hosts or
# of the binary under test. Vetting is left to lint. The planner and the language have no goroutines,
# and the race detector slows their tests most.
test: test-setup
	@export ETCDFORM_TEST_SKIPS="$$(mktemp)" ETCDFORM_TEST_SEED_FILE="$$(mktemp)"; status=0; \
	CGO_ENABLED=1 go test -race -p 4 -vet=off -count=1 -timeout 30m $(TESTFLAGS) \
		$$(go list ./... | grep -Evx "$$(go list -m)/(test|test/vm|internal/planner|internal/config/lang)") || status=1; \
	go test -vet=off -count=1 -timeout 30m $(TESTFLAGS) ./internal/planner ./internal/config/lang & pure=$$!; \
	go test -vet=off -count=1 -parallel 4 -timeout 3h $(if $(HOST_TESTS),-run '^Test($(HOST_TESTS))$$') $(TESTFLAGS) ./test || status=1; \
	wait $$pure || status=1; \
	sort "$$ETCDFORM_TEST_SKIPS"; cat "$$ETCDFORM_TEST_SEED_FILE"; \
	rm -f "$$ETCDFORM_TEST_SKIPS" "$$ETCDFORM_TEST_SEED_FILE"; exit $$status

# test kills etcdform at one point of each change, which ETCDFORM_TEST_SEED picks. This kills it at every one, and tries
# every case in the other tests that take a sample.
test-all-steps: test-setup
	ETCDFORM_TEST_ALL_STEPS=1 go test -count=1 -parallel 3 -timeout 12h \
		-run 'Killed|EachLiveChange|WithAMemberDown|DowngradesHalfWay|RotatingAnAdoptedCA|AdoptEachLayout|RestoreOverALiveCluster|LargeDatabase|ServicesThatCannotTalk|NoAttributeIsIgnored|Cgo' $(TESTFLAGS) ./internal/run ./test

# Adopts static pods from a real kubelet, which is too slow to build for CI.
test-kubelet: test-setup
	CI=true ETCDFORM_TEST_KUBELET=1 go test -count=1 -p 1 -timeout 1h -run 'StaticPod' $(TESTFLAGS) ./test/rig ./test

# Machines under emulation, which is too slow for CI. TESTFLAGS='-run ARM64' picks an architecture.
test-vm:
	test/tools/install-packages e2fsprogs kmod mmdebstrap qemu-system-arm qemu-system-x86 qemu-utils
	CI=true ETCDFORM_TEST_VM=1 go test -count=1 -v -timeout 6h $(TESTFLAGS) ./test/vm

# Random edits, kills and faults on real hosts. SEED defaults to the commit's, and CLUSTER repeats one cluster of a walk.
ROUNDS ?= 20
WALKERS ?= 4
walk: test-setup
	ETCDFORM_TEST_SEED=$(SEED) ETCDFORM_TEST_ROUNDS=$(ROUNDS) go test -count=1 -v -parallel $(WALKERS) -timeout 24h \
		-run '^TestWalk$$/$(CLUSTER)' $(TESTFLAGS) ./test

# watch under power cuts, partitions and a store that comes and goes. test draws three of the faults.
SOAK ?= 30m
soak: test-setup
	ETCDFORM_TEST_SEED=$(SEED) ETCDFORM_TEST_SOAK=$(SOAK) go test -count=1 -v -timeout 24h -run '^TestWatchOutlastsFaults$$' $(TESTFLAGS) ./test

test-setup:
	test/tools/install-packages
	go run ./test/rig/prepare

# Give it an idle machine. BENCH=Prefix picks one of the benchmarks.
BENCH ?= .
bench:
	test/tools/install-packages ansible-core curl openssl time
	CI=true go test -run '^$$' -bench '$(BENCH)' -benchtime $(RUNS)x -timeout 3h ./test/bench

fuzz:
	test/tools/fuzz

# VERSION, such as v1.2.3, is for sources without .git.
dist:
	go run ./packaging $(if $(VERSION),-version $(VERSION))

lint: $(LINT)
	@files="$$(gofmt -l .)" && test -z "$$files" || { echo "needs gofmt:"; echo "$$files"; exit 1; }
	go vet ./...
	$(LINT) run ./...

$(LINT): test/tools/golangci-lint/go.mod test/tools/golangci-lint/go.sum
	go build -C test/tools/golangci-lint -ldflags='-s -w' -o "$(CURDIR)/$@" \
		github.com/golangci/golangci-lint/v2/cmd/golangci-lint

clean:
	rm -rf bin dist
