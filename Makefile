# Every target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
# Small matrices gain little from a second thread, so two tests run at once, on a thread each.
PYTEST := OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

.PHONY: caption demo pretrained test test-slow lint lab book gpu-check

caption: .venv/has-base
	$(if $(VIDEO),,$(error Name a video of yours: make caption VIDEO=holiday.mp4))
	$(BIN)/minimtvc caption pretrained --video "$(VIDEO)" --attention attention.png

demo: .venv/has-base
	$(BIN)/minimtvc demo

test: .venv/has-dev
	$(PYTEST)

test-slow: .venv/has-dev
	$(PYTEST) -m slow

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32

lab: .venv/has-lessons
	$(BIN)/minimtvc lessons my-course --open

book: .venv/has-lessons
	$(BIN)/python tools/book.py book

# DATA holds msvd-subset, ucf101-subset and snli-subset. With no GPU the tests would only skip.
gpu-check: .venv/has-dev
	$(BIN)/minimtvc doctor | grep "GPU: .*through CuPy" || { $(BIN)/minimtvc doctor; exit 1; }
	$(BIN)/pytest -m gpu
	$(BIN)/minimtvc train small-m-to-m --device gpu --out runs/gpu-check --resume \
		--captioning "$(DATA)/msvd-subset" --prediction "$(DATA)/ucf101-subset" \
		--entailment "$(DATA)/snli-subset"
	$(BIN)/minimtvc evaluate runs/gpu-check --device gpu --data "$(DATA)/msvd-subset"
	for speed in plain fast replay; do \
		$(BIN)/python benchmarks/speed.py "$(DATA)" --device gpu --batches 20 --speed $$speed || exit 1; \
	done

# Makes the two files in minimtvc/assets again. docs/pretrained.md says what DATA holds.
pretrained: .venv/has-base
	$(BIN)/python tools/pretrain.py "$(DATA)" runs/pretraining

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e .
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e ".[$*]"
	touch $@
