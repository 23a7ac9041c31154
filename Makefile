PYTHON ?= python3

.PHONY: demo ocr test lint docs

demo: .venv-demo/ready
	.venv-demo/bin/python examples/visual_sudoku/demo.py

ocr: .venv-ocr/ready
	.venv-ocr/bin/python examples/ocr/demo.py $(ARGS)

test: .venv/ready
	.venv/bin/pytest -n 2 --dist worksteal $(ARGS)

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

docs: .venv/ready
	.venv/bin/mkdocs build --strict

.venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --editable '.[plot]'
	touch $@

# The example needs one ONNX file of rapidocr's, and none of its dependencies.
.venv-ocr/ready: pyproject.toml
	$(PYTHON) -m venv .venv-ocr
	.venv-ocr/bin/pip install --quiet --editable '.[plot]'
	.venv-ocr/bin/pip install --quiet --no-deps 'rapidocr>=3.10,<3.11'
	touch $@

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable '.[dev]'
	touch $@
