NAME    := buzz-hermes-acp
MAIN    := ./cmd/$(NAME)
BIN     := $(CURDIR)/bin/$(NAME)$(shell go env GOEXE)
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
COMMITS  = $(shell git rev-list --count HEAD 2>/dev/null || echo 0)
LINK    := -ldflags '-s -w -X main.version=$(VERSION)'

# Programs that only tests and packaging need are kept outside the tree, and installed anew when a version changes.
TOOLS          ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/$(NAME)
HERMES_VERSION ?= 0.19.0
LINT_VERSION   := v2.16.0
NFPM_VERSION   := v2.47.0
NODE_PACKAGES  := node@22 acpx@0.19.1 @agentclientprotocol/sdk@2.14.0 zod@4 ws@8
HERMES         := $(TOOLS)/hermes-$(HERMES_VERSION)
NODE           := $(TOOLS)/node
NODE_READY     := $(NODE)/ready-$(firstword $(shell echo '$(NODE_PACKAGES)' | cksum))
LINT           := $(TOOLS)/lint-$(LINT_VERSION)/golangci-lint
NFPM           := $(TOOLS)/nfpm-$(NFPM_VERSION)/nfpm
# The first release, whose state the upgrade tests start from. It is built from this repository's history.
V1_COMMIT      := 508a907
V1             := $(TOOLS)/$(NAME)-$(V1_COMMIT)$(shell go env GOEXE)
# A Hermes that HERMES_BIN names is used in place of the one that make installs.
HERMES_READY   := $(if $(HERMES_BIN),,$(HERMES)/ready)
REAL           := BUZZ_HERMES_BIN='$(BIN)' HERMES_BIN='$(or $(HERMES_BIN),$(HERMES)/bin/hermes)' ACP_NODE_DIR='$(NODE)' BUZZ_HERMES_V1_BIN='$(V1)'

PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
PACKAGES  ?= ./...
# These run a second time, on the later generation of the fake relay. BUZZ_TEST_RELAY_GENERATION=later moves any others there.
E2E            := $(MAIN)/internal/e2e
LATER_PACKAGES ?= $(if $(filter ./...,$(PACKAGES)),$(E2E)/wake $(E2E)/files $(E2E)/team $(E2E)/progress ./tools/channeltools)

# SQLite's translated C and the elliptic curve only compute, and take ten times as long under the race detector, so it leaves them out.
# List no package that uses another's generic code, such as sync.Map: the linker may give its unwatched copy to the whole program.
UNWATCHED  := modernc.org/sqlite/lib modernc.org/libc modernc.org/memory github.com/decred/dcrd/dcrec/secp256k1/v4
RACE_FLAGS := -race $(foreach package,$(UNWATCHED),-gcflags '$(package)=-race=false -d=checkptr=0')
RACE       := $(if $(shell command -v "$$(go env CC)"),$(RACE_FLAGS))

# One set of flags, so that every target shares one build of the large dependencies.
export CGO_ENABLED := 0
export GOFLAGS     := $(shell go env GOFLAGS) -trimpath
export RAPID_SEED  ?= 1

.PHONY: build install demo test smoke e2e bench vet lint dist clean

build:
	go build $(LINK) -o '$(BIN)' $(MAIN)

install:
	go install $(LINK) $(MAIN)

demo: build
	@BUZZ_HERMES_BIN='$(BIN)' go run $(MAIN)/internal/dev/demo

# The tests mostly wait, so more packages and tests run at once than there are cores. Vetting is left to `make vet`.
TEST = BUZZ_HERMES_BIN='$(BIN)' CGO_ENABLED=$(if $(RACE),1,0) go test $(RACE) -vet off -count 1 -p 3 -parallel 8 -timeout 30m
test: build
	$(TEST) $(PACKAGES)
	$(if $(LATER_PACKAGES),BUZZ_TEST_RELAY_GENERATION=later $(TEST) $(LATER_PACKAGES))

smoke: build
	testdata/smoke.sh '$(BIN)'

e2e: build $(HERMES_READY) $(NODE_READY) $(V1)
	$(REAL) go test -tags e2e -run 'Real' -count 1 -p 1 -timeout 30m ./...

bench: build $(HERMES_READY) $(NODE_READY)
	$(REAL) go run $(MAIN)/internal/dev/bench $(ARGS)

vet:
	for os in linux darwin windows; do GOOS=$$os go vet -tags e2e ./... || exit 1; done

lint: $(LINT)
	'$(LINT)' run ./...

dist: export MAINTAINER ?= $(or $(shell git log -1 --format='%cn <%ce>' 2>/dev/null),$(NAME))
dist: build $(NFPM)
	rm -rf dist
	for platform in $(PLATFORMS); do \
		os=$${platform%/*} arch=$${platform#*/}; dir=$(NAME)_$(VERSION)_$${os}_$${arch}; \
		GOOS=$$os GOARCH=$$arch go build $(LINK) -o dist/$$dir/ $(MAIN) && cp -R README.md CHANGELOG.md docs dist/$$dir/ && \
			mkdir dist/$$dir/skills && cp -R skills/bundled dist/$$dir/skills/ || exit 1; \
	done
	go run $(MAIN)/internal/dev/pack -nfpm '$(NFPM)' -program '$(BIN)' -version '$(VERSION)' -commits $(COMMITS) dist

clean:
	rm -rf bin dist

$(HERMES)/ready:
	python3 -m venv '$(HERMES)'
	'$(HERMES)/bin/pip' install --quiet 'hermes-agent[acp,mcp]==$(HERMES_VERSION)' aiohttp
	touch '$@'

$(NODE_READY):
	mkdir -p '$(NODE)' && rm -f '$(NODE)'/ready-*
	npm install --silent --prefix '$(NODE)' $(NODE_PACKAGES)
	touch '$@'

$(V1):
	@git cat-file -e '$(V1_COMMIT)^{commit}' || { echo 'The upgrade tests need commit $(V1_COMMIT); run git fetch --unshallow.' >&2; exit 1; }
	rm -rf '$@.src' && mkdir -p '$@.src'
	git archive $(V1_COMMIT) | tar -x -C '$@.src'
	go build -C '$@.src' -buildvcs=false -o '$@' $(MAIN)
	rm -rf '$@.src'

$(LINT):
	GOBIN='$(@D)' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

$(NFPM):
	GOBIN='$(@D)' go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)
