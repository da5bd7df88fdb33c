SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help
MAKEFLAGS += --no-print-directory

# The same flags everywhere, so that builds, tests and the image share one build cache.
export CGO_ENABLED := 0
export GOFLAGS := -trimpath -buildvcs=false $(GOFLAGS)
export PATH := $(CURDIR)/bin/tools:$(PATH)
export KUBEBUILDER_ASSETS := $(CURDIR)/bin/tools
# The linter caches findings with their paths, and misses every nolint once that checkout is gone.
export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache

# TESTFLAGS reaches go test: make e2e TESTFLAGS='-run Retention -v'.
TESTFLAGS ?=
# PACKAGES narrows test and lint: make lint PACKAGES=./storaged/...
PACKAGES ?= ./...
# DURATION is how long make faults goes on with random faults, once it has done each.
DURATION ?= 0s
# BENCH narrows make bench: BENCH=BesideKafka/standalone/zstd. RECORD=true writes its results into docs/.
BENCH ?= BesideKafka
RECORD ?= false
# VERSION names the release that the programs report, and IMG the image.
export VERSION ?= devel
IMG ?= $(shell hack/manifest --image-name):$(VERSION)

# Tests that need the local node are built outside its network and run inside it.
ON_NODE = go test -exec $(CURDIR)/hack/in -count=1
# These link nothing of Kubernetes, which would take minutes to compile again for the race detector.
CONCURRENT = $(wildcard $(addprefix ./storaged/internal/,vfs partlog logdirs replication group))
TEST_TAGS := e2e,interop,faults,bench
SCRIPTS = $(shell git grep --untracked -lE '^(.!/usr/bin/env bash|. shellcheck shell=)' -- hack .ci test)

.PHONY: help
help: ## List the targets
	@awk -F ':.*## ' '/^##@/ {print "\n" substr($$0, 5)} /^[a-z0-9-]+:.*## / {printf "  %-14s %s\n", $$1, $$2}' Makefile

##@ Run

.PHONY: demo
demo: ## Apply a Topic, produce, consume and show the files; installs what is missing
	@hack/demo

.PHONY: up
up: build ## Start the local node, with this checkout's operator; needs Linux and root
	@hack/node up
	@hack/node deploy

.PHONY: down
down: ## Remove the local node and its volumes
	@hack/node down

##@ Build

.PHONY: build
build: ## Build cordwood-operator, storaged and kubectl-cordwood into bin/
	hack/build bin
	@ln -sf kubectl-cordwood bin/kubectl_complete-cordwood

.PHONY: generate
generate: ## Regenerate deep copies and whatever has a go:generate line
	@hack/install-tools controller-gen
	controller-gen object paths=./api/...
	$(MAKE) manifests
	go generate ./...

.PHONY: manifests
manifests: ## Regenerate the CRDs and the operator's role
	@hack/install-tools controller-gen
	controller-gen crd rbac:roleName=cordwood-operator paths=./api/... paths=./controllers/... output:crd:dir=config/crd/bases output:rbac:dir=config/rbac
	go run ./api/internal/gen

##@ Check

.PHONY: test
test: ## Run unit, property and envtest tests; needs no root, Docker or Java
	@hack/install-tools etcd kube-apiserver kubectl helm promtool
	go test $(TESTFLAGS) $(PACKAGES)
ifeq ($(PACKAGES),./...)
	go -C hack/tools test $(TESTFLAGS) ./...
	@echo "Checking that the daemon's benchmarks still run"
	@output=$$(go test -run '^$$' -bench . -benchtime 10x ./storaged/... 2>&1) || { echo "$$output"; exit 1; }
	@if command -v "$$(go env CC)" >/dev/null; then $(MAKE) race; else echo "No C compiler, so no race detector."; fi
endif

.PHONY: race
race: ## Run the daemon's concurrent packages under the race detector; needs a C compiler
	CGO_ENABLED=1 go test -race -short $(TESTFLAGS) $(CONCURRENT)

.PHONY: e2e
e2e: up ## Test on the local node
	@hack/install-tools helm
	$(ON_NODE) -tags e2e -timeout 20m -parallel 6 $(TESTFLAGS) ./test/e2e/...

.PHONY: interop
interop: up ## Test against Apache Kafka and other clients
	@hack/clients
	$(ON_NODE) -tags interop -timeout 20m $(TESTFLAGS) ./test/interop/...

.PHONY: faults
faults: up ## Kill, freeze and cut off daemons under load, and check every record; DURATION=30m goes on
	$(ON_NODE) -tags faults -timeout 0 -v ./test/faults -duration $(DURATION) $(TESTFLAGS)

.PHONY: bench
bench: up ## Measure Cordwood beside Apache Kafka; BENCH=Sizing measures the cost of a Topic
	@hack/kafka classpath >/dev/null
	$(ON_NODE) -tags bench -timeout 0 -run '^$$' -bench '$(BENCH)' -benchtime 1x -v ./test/bench -record=$(RECORD) $(TESTFLAGS)

.PHONY: lint
lint: ## Run golangci-lint, go vet and shellcheck
	@hack/install-tools golangci-lint shellcheck
	golangci-lint run $(PACKAGES)
	go vet -tags $(TEST_TAGS) $(PACKAGES)
ifeq ($(PACKAGES),./...)
	cd hack/tools && golangci-lint run ./... && go vet ./...
endif
	shellcheck --external-sources $(SCRIPTS)

.PHONY: verify
verify: ## Fail if a generated file is out of date
	@hack/unchanged-by $(MAKE) generate

# Nothing runs what cross builds, so the compiler may skip its slowest work.
UNOPTIMIZED := -gcflags 'all=-N -l -dwarf=false'
.PHONY: cross
cross: ## Compile for Linux on arm64, and the daemon and the plugin for macOS
	GOOS=linux GOARCH=arm64 go build $(UNOPTIMIZED) ./cmd/...
	GOOS=darwin GOARCH=arm64 go build $(UNOPTIMIZED) ./cmd/storaged ./cmd/kubectl-cordwood

.PHONY: image-check
image-check: build ## Build the Dockerfile with buildah and compare its image with the one that tests run
	hack/image check

##@ Ship

.PHONY: image
image: ## Build IMG into dist/cordwood.tar, for docker load or kind load image-archive
	@mkdir -p dist
	hack/image build $(IMG) dist/cordwood.tar

.PHONY: push
push: ## Build IMG for amd64 and arm64 and send it to its registry
	hack/image layout dist/image
	hack/image push $(IMG) dist/image

.PHONY: deploy
deploy: ## Install the operator with IMG on the cluster of your current kubectl context
	hack/manifest $(IMG) | kubectl apply --server-side --filename -
	kubectl rollout status --namespace cordwood-system deployment/cordwood-operator --timeout 5m

.PHONY: release
release: ## Write VERSION's image, chart, install manifest and programs into dist/
	hack/release $(IMG)
