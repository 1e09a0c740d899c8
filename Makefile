PYTHON ?= python3

.PHONY: run test test-slow lint

run test test-slow lint:
	$(PYTHON) make.py $@ $(ARGS)
