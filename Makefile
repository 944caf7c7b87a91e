# Needs only Python 3.11+ and make. Options go in ARGS: make up ARGS=--demo
PYTHON ?= python3
BIN := .venv/bin
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check
# A lock is complete. Left to resolve it, an older pip takes the newest release of a package that is wanted with extras.
INSTALL_LOCK = $(INSTALL) --no-deps --require-hashes -r
COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header --no-annotate
BIOME := .tools/biome-2.4.10/bin/biome
# Each of the JOBS processes starts its own servers. ARGS="-n 0" runs in one, for a debugger.
JOBS ?= 2
PYTEST = $(BIN)/python -m pytest -n $(JOBS) --dist loadfile

.PHONY: up install agent test test-quick test-slow test-all chaos benchmark lint lock dev old-release pytorch

up: .venv/.servers
	@exec $(BIN)/faultledger up $(ARGS)

# As root, on the machine that is to serve a cluster: see docs/guide.md. ARGS are those of `make agent`.
install: BIN := /opt/faultledger/bin
install:
	umask 022 && $(PYTHON) scripts/create_venv.py /opt/faultledger \
		&& $(INSTALL_LOCK) requirements.lock -r requirements-servers.lock \
		&& $(INSTALL) --no-deps --force-reinstall . \
		&& $(BIN)/python scripts/build_agent.py --folder /opt/faultledger/share $(ARGS)
	install -D -m 755 deploy/faultledger.sh /usr/local/bin/faultledger
	install -D -m 644 deploy/systemd/faultledger.service /etc/systemd/system/faultledger.service
	systemctl daemon-reload

# The node agent alone, as dist/faultledger-agent.tar.gz: see docs/deploy.md.
agent: .venv/.created
	$(BIN)/python scripts/build_agent.py $(ARGS)

# These tests mostly wait for servers, so a third process pays even on two cores.
test: JOBS = 3
test: dev
	$(PYTEST) -m "not slow" $(ARGS)

test-quick: dev
	$(PYTEST) -m "not slow" --no-servers tests/core tests/formats $(ARGS)

test-slow: dev
	$(PYTEST) -m slow $(ARGS)

test-all: dev
	$(PYTEST) $(ARGS)

# The long fault-injection run: see docs/operations.md.
chaos: dev
	$(BIN)/python -m tests.chaos $(ARGS)

# See docs/performance.md.
benchmark: dev
	$(BIN)/python -m benchmarks $(ARGS)

lint: dev $(BIOME)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIOME) lint --error-on-warnings

# The JavaScript linter, from conda-forge.
.tools/biome-%/bin/biome: | .venv/.dev
	mkdir -p .tools
	$(BIN)/python -m faultledger.embedded.conda $(CURDIR)/.tools/biome-$* biome==$*

# Pins stay as they are unless ARGS has --upgrade.
lock: .venv/.created
	$(INSTALL) uv
	$(COMPILE) $(ARGS) pyproject.toml -o requirements.lock
	$(COMPILE) $(ARGS) pyproject.toml --group dev --all-extras -c requirements.lock -o requirements-dev.lock
	echo py-rattler | $(COMPILE) - -c requirements-dev.lock -o requirements-servers.lock

dev: .venv/.dev

# PyTorch is no dependency of the product: the runner's tests and benchmark have it in an environment of its own.
# To get its CPU build where pip would take a CUDA one, give that index in PIP_EXTRA_INDEX_URL.
pytorch: .tools/torch/.built

.tools/torch/.built:
	rm -rf $(@D)
	mkdir -p $(@D)
	cd -P $(@D) && $(PYTHON) $(CURDIR)/scripts/create_venv.py "$$PWD" \
		&& bin/python -m pip install --quiet --disable-pip-version-check torch==2.13.0 numpy \
		accelerate==1.16.0 lightning==2.6.6
	@touch $@

# The earlier releases, built from git history with their own pins, for the upgrade tests.
old-release: .tools/release-0.1.0/.built .tools/release-0.2.0/.built

COMMIT_0.1.0 := 347651bec9469bbcdf5a5cf4f339933a7bbcf710
COMMIT_0.2.0 := 33b8538dc8bdb9d2192b86d7905bc7ebde9eedce

# Scripts in a venv name it by its absolute path, so links are resolved first.
.tools/release-%/.built:
	rm -rf $(@D)
	mkdir -p $(@D)/source
	git archive --output $(@D)/source.tar $(COMMIT_$*)
	tar -xf $(@D)/source.tar -C $(@D)/source
	cd -P $(@D) && $(PYTHON) source/scripts/create_venv.py .venv \
		&& $(INSTALL_LOCK) source/requirements.lock && $(INSTALL) --no-deps ./source
	rm -r $(@D)/source $(@D)/source.tar
	@touch $@

.venv/.created:
	$(PYTHON) scripts/create_venv.py .venv
	@touch $@

.venv/.runtime: .venv/.created requirements.lock pyproject.toml
	$(INSTALL_LOCK) requirements.lock
	$(INSTALL) --no-deps --editable .
	@touch $@

.venv/.servers: .venv/.runtime requirements-servers.lock
	$(INSTALL_LOCK) requirements-servers.lock
	@touch $@

.venv/.dev: .venv/.runtime requirements-dev.lock
	$(INSTALL_LOCK) requirements-dev.lock
	@touch $@
