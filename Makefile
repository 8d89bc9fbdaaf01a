# `make help` lists the targets.

GO      ?= go
PREFIX  ?= $(if $(filter 0,$(shell id -u)),/usr/local,$(HOME)/.local)
NAME    ?= clusterctl
K8S     ?=
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
PACKAGES  ?= ./...
RACE      ?= -race
IMAGE     ?= localhost/clusterctl:$(or $(VERSION),devel)
ARCHIVE   ?= dist/image.tar

MODULE = github.com/clusterctl/clusterctl
LDFLAGS = -X $(MODULE)/cmd/clusterctl/internal/cli.linkedVersion=$(VERSION)
# kustomize would link in Go plugins, which we never load. They keep the linker from dropping unused code: 22 MB of it.
# Every go command gets the tag, so that they all share what they compile.
TAGS = kustomize_disable_go_plugin_support
BUILD_STATIC = $(GO) build -tags $(TAGS) -trimpath -ldflags '-s -w $(LDFLAGS)'

# Starts a recipe line: fetches the pinned etcd, kube-apiserver and kubectl unless they are cached, and puts them first.
# A KUBEBUILDER_ASSETS of the caller's own is kept, unless K8S asks for a version.
ASSETS = $(if $(K8S),,$(KUBEBUILDER_ASSETS))
WITH_KUBERNETES = assets=$(if $(ASSETS),"$(ASSETS)",$$(bin/clusterctl sandbox --fetch --kubernetes-version "$(K8S)")) && \
	export KUBEBUILDER_ASSETS="$$assets" PATH="$$assets:$$PATH" &&

.PHONY: generate build demo test test-raced test-plain test-black-box soak bench e2e e2e-images lint api install dist image clean help

build: ## Build bin/clusterctl
	$(GO) build -tags $(TAGS) -ldflags '$(LDFLAGS)' -o bin/clusterctl ./cmd/clusterctl

demo: build ## Preview, apply and preview again docs/examples/cluster.yaml in the sandbox
	@$(WITH_KUBERNETES) PATH="$(CURDIR)/bin:$$PATH" bin/clusterctl sandbox -- sh docs/examples/demo.sh

# The race detector makes a test many times slower, so two groups of packages go without it. Those in tests drive the
# binary from outside, where it would see nothing. They often wait for other processes, so more of their tests run at
# once, and beside the rest. The SEQUENTIAL ones start no goroutine in what they test. go vet is left to lint.
SEQUENTIAL = $(addprefix $(MODULE)/, cmd/% model/spec/% model/yamlfile tasks/dns/dnsname upup/printable \
	$(addprefix pkg/, export fetch/chartindex importer% planfile report%) \
	$(addprefix model/internal/, encrypted kinds) \
	$(addprefix tasks/kube/, helmrelease history marks redact internal/inventory internal/review internal/schemas internal/ssa))
BLACK_BOX = $(filter $(MODULE)/tests%,$(LISTED))
PLAIN = $(filter $(SEQUENTIAL),$(LISTED))
RACED = $(filter-out $(BLACK_BOX) $(PLAIN),$(LISTED))
GO_TEST = GOGC=400 $(GO) test -tags $(TAGS) -vet off -timeout 30m

test: build ## Run all tests; K8S=1.30 picks the API server, PACKAGES the packages, RACE= no race detector
	@listed=$$($(GO) list -find -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' $(PACKAGES)) && $(WITH_KUBERNETES) \
		$(MAKE) --no-print-directory -j 2 LISTED="$$(echo $$listed)" test-black-box test-raced test-plain

test-raced:
	@$(if $(RACED),GORACE=atexit_sleep_ms=0 $(GO_TEST) $(TESTFLAGS) $(RACE) $(RACED),true)

test-plain:
	@$(if $(PLAIN),$(GO_TEST) $(TESTFLAGS) $(PLAIN),true)

test-black-box:
	@$(if $(BLACK_BOX),$(GO_TEST) -parallel $$(($$(getconf _NPROCESSORS_ONLN) + 1)) $(TESTFLAGS) $(BLACK_BOX),true)

soak: build ## Run many random histories and the whole fault campaign; SEED picks other random cases
	$(WITH_KUBERNETES) $(GO) test -C tasks/kube -tags $(TAGS) -count 1 -timeout 1h -run Target/the-past -histories 64 -seed $(or $(SEED),1)
	$(WITH_KUBERNETES) $(GO) test -tags $(TAGS) -count 1 -timeout 1h -run NarrowedRuns . -splits 200 -seed $(or $(SEED),1)
	$(WITH_KUBERNETES) $(GO) test -C tests -tags $(TAGS) -count 1 -timeout 1h -run 'WrongTypes$$' -wrong-types 1000
	$(WITH_KUBERNETES) $(GO) test -C pkg/diff -tags $(TAGS) -count 1 -timeout 1h -run SameChanges -commits 200 -seed $(or $(SEED),1)
	$(GO) test -C tasks/scaleway -tags $(TAGS) -count 1 -run RandomHistories -rapid.checks 400 -rapid.seed $(or $(SEED),1)
	$(WITH_KUBERNETES) $(GO) test -C tests/charts -tags $(TAGS) -count 1 -timeout 3h -charts 200 -sequences 400 -seed $(or $(SEED),1)
	$(WITH_KUBERNETES) $(GO) test -C tests/faults -tags $(TAGS) -count 1 -timeout 3h $(TESTFLAGS) -soak -seed $(or $(SEED),1)

bench: build ## Time us against kubectl, Helm and bare client-go, then the engine; BENCHFLAGS=-h lists the choices
	$(WITH_KUBERNETES) $(GO) run -tags $(TAGS) ./tests/bench $(BENCHFLAGS)
	$(GO) test -run '^$$' -bench . -benchtime 10x ./upup

e2e: build ## Prove the built-in addons with real pods on one real node (Linux, as root)
	$(WITH_KUBERNETES) $(GO) test -tags e2e,$(TAGS) -vet off -count 1 -timeout 50m -v $(TESTFLAGS) ./tests/e2e

e2e-images:
	$(GO) test -tags e2e,$(TAGS) -vet off -count 1 -timeout 50m -v -run Images ./tests/e2e

# golangci-lint finds cached results by content, but they hold absolute paths. Given those of a checkout that has moved
# or gone, it misses the nolint comments and exclusions. So each path has a cache of its own.
lint: ## Run golangci-lint, which includes go vet, on all code
	GOLANGCI_LINT_CACHE="$(CURDIR)/bin/.lint-cache$(CURDIR)" golangci-lint run

api: ## Record the exported Go API, the commands and their flags in tests/testdata
	$(GO) test -tags $(TAGS) ./tests -run TestRecord -update

generate: ## Regenerate the JSON Schema and docs/reference from the code
	$(GO) test -tags $(TAGS) ./model/spec/v1 ./cmd/clusterctl/internal/cli -run '^TestGenerated$$' -update

install: build ## Install as PREFIX/bin/NAME
	install -d "$(DESTDIR)$(PREFIX)/bin"
	install -m 755 bin/clusterctl "$(DESTDIR)$(PREFIX)/bin/$(NAME)"

dist: ## Build static archives for PLATFORMS, and their checksums, in dist
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*} arch=$${platform#*/}; name=clusterctl_$(or $(VERSION),devel)_$${os}_$$arch; \
		CGO_ENABLED=0 GOOS=$$os GOARCH=$$arch $(BUILD_STATIC) -o dist/$$name/clusterctl ./cmd/clusterctl; \
		cp LICENSE README.md dist/$$name; \
		tar -C dist/$$name -czf dist/$$name.tar.gz clusterctl LICENSE README.md; \
		rm -r dist/$$name; \
	done
	cd dist && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) *.tar.gz > checksums.txt

image: ## Write the OCI image IMAGE to ARCHIVE; GOARCH picks the processor, BINARY a static binary that is built already
	$(if $(BINARY),,CGO_ENABLED=0 GOOS=linux $(BUILD_STATIC) -o bin/clusterctl-static ./cmd/clusterctl)
	mkdir -p "$(dir $(ARCHIVE))"
	GOOS= GOARCH= $(GO) run -tags $(TAGS) ./cmd/clusterctl/internal/image "$(or $(BINARY),bin/clusterctl-static)" "$(IMAGE)" "$(ARCHIVE)"

clean: ## Remove what was built
	rm -rf bin dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9]+:.*## / { printf "  %-8s %s\n", $$1, $$2 }' Makefile
