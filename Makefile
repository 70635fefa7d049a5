PYTHON ?= python3
NEWEST_PYTHON ?= python3.14
BIN := .venv/bin
NPM_BIN := .venv/mcp-filesystem/node_modules/.bin
AGENT_BIN := .venv/gemini-cli/node_modules/.bin
FROM_NPM := $(NPM_BIN)/mcp-server-everything $(AGENT_BIN)/gemini
OIDC_PROVIDER := .venv/oidc-provider/node_modules/oidc-provider
NODE_TOOLS := api/typescript/node_modules/.package-lock.json
HAS_NPM := $(shell command -v npm)
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraints constraints.txt

.PHONY: demo quick test test-lowest test-newest lint typescript mutants drills bench pins

demo: .venv/server
	@$(BIN)/python examples/demo.py

# Without npm, the tests with its published servers and agent skip, as do those of the TypeScript package,
# which also need Node 22.
test: .venv/dev .venv/mcp-git/bin/mcp-server-git $(if $(HAS_NPM),$(OIDC_PROVIDER) $(FROM_NPM) $(NODE_TOOLS))
	PATH="$(CURDIR)/.venv/mcp-git/bin:$(CURDIR)/$(NPM_BIN):$(CURDIR)/$(AGENT_BIN):$$PATH" \
		$(BIN)/pytest -n auto

# For use while editing: no servers, browsers or frameworks, and no PostgreSQL.
QUICK := tests/test_layers.py tests/test_mutants.py tests/base tests/rights tests/core tests/bundles tests/rules \
	tests/gaps tests/changes tests/engine tests/gate tests/enforce tests/properties/test_machine.py \
	tests/cli/test_commands.py tests/released/test_stores.py tests/released/test_rules_store.py

quick: .venv/dev
	$(BIN)/lint-imports
	$(BIN)/pytest -q -x -n auto -k "not postgres" $(QUICK)

# Enough to use each dependency.
EACH_DEPENDENCY := tests/cli/test_scenarios.py tests/released/test_stores.py tests/store/test_postgres.py \
	tests/client/test_client.py tests/http/test_processes.py tests/cli/test_commands.py \
	tests/rights/test_cel.py tests/loaders/test_fga_files.py tests/exports/test_formats.py \
	tests/enforce/test_guard.py tests/adapters/test_calls.py tests/adapters/test_a2a.py tests/gateway/test_proxy.py

test-lowest: $(BIN)/uv
	$(call test-in,.venv/lowest,$(BIN)/python,--resolution lowest-direct)

test-newest: $(BIN)/uv
	$(call test-in,.venv/newest,$(NEWEST_PYTHON),--constraints constraints.txt)

# Takes a folder for a new environment, its Python, and how to choose the versions.
define test-in
$(BIN)/uv venv --quiet --clear --python $(2) $(1)
$(BIN)/uv pip install --quiet --python $(1) $(3) --editable '.[all]'
$(BIN)/uv pip install --quiet --python $(1) --constraints constraints.txt fastmcp hypothesis pytest pytest-xdist
$(1)/bin/pytest -q -n auto $(EACH_DEPENDENCY)
endef

lint: .venv/dev $(if $(HAS_NPM),$(NODE_TOOLS))
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(if $(HAS_NPM),npm --prefix api/typescript run --silent lint,@echo "Without npm, the TypeScript package is not checked.")

typescript: .venv/server $(NODE_TOOLS)
	mkdir -p dist
	cd api/typescript && npm pack --silent --pack-destination ../../dist

mutants: .venv/dev
	$(BIN)/python -m tests.mutants

drills: .venv/dev
	NARROWGATE_DRILL=long $(BIN)/pytest -s tests/faults

bench: .venv/bench $(NPM_BIN)/mcp-server-everything
	PATH="$(CURDIR)/$(NPM_BIN):$$PATH" $(BIN)/python -m bench $(PARTS)

pins: $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --group dev --group bench --universal --python-version 3.11 \
		--no-header --no-annotate --output-file constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt uv

# Each file below marks that its packages are installed.
.venv/server: $(BIN)/uv pyproject.toml constraints.txt
	$(INSTALL) --editable '.[server]'
	@touch $@

.venv/dev: $(BIN)/uv pyproject.toml constraints.txt
	$(INSTALL) --editable '.[all]' --group dev
	@touch $@

.venv/bench: .venv/dev
	$(INSTALL) --group bench
	@touch $@

# A published MCP server for the gateway's tests, apart so that its dependencies cannot change ours.
.venv/mcp-git/bin/mcp-server-git: | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv/mcp-git
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv/mcp-git/bin/python \
		--constraints constraints.txt mcp-server-git==2026.10.19

$(NPM_BIN)/mcp-server-everything: | $(BIN)/uv
	npm install --silent --prefix .venv/mcp-filesystem --no-package-lock --ignore-scripts --no-audit --no-fund \
		@modelcontextprotocol/server-filesystem@2026.8.31 @modelcontextprotocol/server-memory@2026.8.31 \
		@modelcontextprotocol/server-everything@2026.8.31

$(NODE_TOOLS): api/typescript/package-lock.json
	npm --prefix api/typescript ci --silent --ignore-scripts --no-audit --no-fund

# An open-source coding agent, which runs our hooks against a scripted model.
$(AGENT_BIN)/gemini: | $(BIN)/uv
	npm install --silent --prefix .venv/gemini-cli --no-package-lock --ignore-scripts --no-audit --no-fund \
		--omit=optional @google/gemini-cli@0.72.0

$(OIDC_PROVIDER): | $(BIN)/uv
	npm install --silent --prefix .venv/oidc-provider --no-package-lock --ignore-scripts --no-audit --no-fund \
		oidc-provider@9.16.1
