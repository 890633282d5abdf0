# A bundle runs on the minor version of Python that built it. For another: make bundle PYTHON=python3.13 VENV=build/3.13
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# Most tests wait on other processes, so more workers than cores is faster.
WORKERS ?= 4

# The tests start hundreds of interpreters, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

INSTALL = $(BIN)/python -m pip install --quiet --editable

.PHONY: demo test lint budgets bundle bench vm cpus prepare system-packages

demo: $(VENV)/.run
	$(BIN)/qinglong demo

test: prepare lint
	$(BIN)/pytest -n $(WORKERS) --dist worksteal -q -rsfE

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

budgets: prepare
	$(BIN)/python -m tests.bench.budgets

bench: prepare
	$(BIN)/python -m tests.bench

bundle: $(VENV)/.cluster
	$(BIN)/python -m deploy.bundle dist

vm: $(VENV)/.test
	.ci/system-packages cpio dosfstools e2fsprogs exfatprogs kmod mmdebstrap qemu-system-arm qemu-system-mips qemu-system-x86
	$(BIN)/python -m tests.vm build/debian

cpus: $(VENV)/.test
	.ci/system-packages faketime mmdebstrap qemu-user
	$(BIN)/python -m tests.vm.cpus build/debian

prepare: system-packages $(VENV)/.test build/sqlite-3.34

# The oldest SQLite that we support. Without micromamba, the tests that need it are skipped.
build/sqlite-3.34:
	-@! command -v micromamba >/dev/null || micromamba create --quiet --yes --prefix "$$PWD/$@" --channel conda-forge sqlite=3.34

system-packages:
	@.ci/system-packages bubblewrap busybox chromium docker-compose firefox-esr fish fonts-liberation fuse3 git \
		nginx nodejs npm openssl pgbouncer postgresql shellcheck strace systemd tzdata wrk zsh

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("qinglong needs Python 3.11 or later. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: setup.cfg | $(BIN)/pip
	$(INSTALL) .
	@touch $@

$(VENV)/.test $(VENV)/.cluster: $(VENV)/.%: setup.cfg | $(BIN)/pip
	$(INSTALL) '.[$*]'
	@touch $@ $(VENV)/.run
