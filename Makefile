# Each target sets up what it needs, in a virtual environment of its own.

PYTHON ?= python3
DEV := .venv/bin
INSTALL = $(PYTHON) -m venv $(@D) && $(@D)/bin/pip install --quiet --disable-pip-version-check

.PHONY: demo test lint bench bench-gpu faults

demo: .venv-demo/installed
	.venv-demo/bin/sonoeye-edge demo

test: .venv/installed
	$(DEV)/pytest --numprocesses 2 --dist loadgroup

lint: .venv/installed
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy
	$(DEV)/lint-imports

bench: .venv/installed
	$(DEV)/python -m benchmarks.cpu
	$(DEV)/python -m benchmarks.end_to_end
	$(DEV)/python -m benchmarks.ingest

bench-gpu: .venv/installed
	$(DEV)/pytest tests/engines
	$(DEV)/python -m benchmarks.gpu

faults: .venv/installed
	SONOEYE_TEST_EXAMS=1000 SONOEYE_TEST_KILLS=100 $(DEV)/pytest -s tests/edge/test_faults.py
	SONOEYE_TEST_EVENTS=4 SONOEYE_TEST_HISTORIES=1000 $(DEV)/pytest -s tests/edge/test_histories.py

.venv-demo/installed: pyproject.toml
	$(INSTALL) --editable .
	touch $@

.venv/installed: pyproject.toml
	$(INSTALL) torch==2.14.1 torchvision==0.29.1 --editable '.[train,tensorrt-rtx,dev]'
	touch $@
