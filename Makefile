SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help
MAKEFLAGS += --no-print-directory

# The same flags everywhere, so that builds, tests and the image share one build cache.
export CGO_ENABLED := 0
export GOFLAGS := -trimpath -buildvcs=false $(GOFLAGS)
export PATH := $(CURDIR)/bin/tools:$(PATH)
export KUBEBUILDER_ASSETS := $(CURDIR)/bin/tools

# TESTFLAGS reaches go test: make e2e TESTFLAGS='-run Retention -v'.
TESTFLAGS ?=
# PACKAGES narrows test and lint: make lint PACKAGES=./storaged/...
PACKAGES ?= ./...
TEST_TAGS := e2e,interop,faults
SCRIPTS = $(shell git grep --untracked -lE '^(.!/usr/bin/env bash|. shellcheck shell=)' -- hack .ci test)

.PHONY: help
help: ## List the targets
	@awk -F ':.*## ' '/^##@/ {print "\n" substr($$0, 5)} /^[a-z0-9-]+:.*## / {printf "  %-14s %s\n", $$1, $$2}' Makefile

##@ Build

.PHONY: build
build: ## Build cordwood-operator, storaged and kubectl-cordwood into bin/
	go build -o bin/ ./cmd/...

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

##@ Check

.PHONY: test
test: ## Run unit, property and envtest tests; needs no root, Docker or Java
	@hack/install-tools etcd kube-apiserver kubectl helm promtool
	go test $(TESTFLAGS) $(PACKAGES)

.PHONY: interop
interop: build ## Test against Apache Kafka and other clients
	@hack/install-tools java mvn kcat python3 node npm
	go test -tags interop -count=1 -timeout 20m $(TESTFLAGS) ./test/interop/...

.PHONY: lint
lint: ## Run golangci-lint, go vet and shellcheck
	@hack/install-tools golangci-lint shellcheck
	golangci-lint run $(PACKAGES)
	go vet -tags $(TEST_TAGS) $(PACKAGES)
	shellcheck --external-sources $(SCRIPTS)

.PHONY: verify
verify: ## Fail if a generated file is out of date
	@hack/unchanged-by $(MAKE) generate
