# Written by `gpu-hmc cmdstan`, which replaces this file when it is run again. Put your own settings in make/local.

CMDSTAN_VERSION := @VERSION@
EXE := @EXE@

MAKEFLAGS += --no-builtin-rules
.SUFFIXES:
.PHONY: help build clean clean-all

help:
	@echo This folder stands in for CmdStan. To build /path/model.stan, run: make /path/model$(EXE)

-include make/local

build clean clean-all:
	@echo There is nothing to $@: gpu-hmc compiles no C++.

# Names and flags travel in the environment, where no shell reads them.
export GPU_HMC_TARGET = $@
export GPU_HMC_SOURCE = $<
export GPU_HMC_STANCFLAGS = $(STANCFLAGS)
export GPU_HMC_THREADS = $(STAN_THREADS)
export GPU_HMC_USER_HEADER = $(USER_HEADER)

%$(EXE): %.stan
	@bin/stanc$(EXE) --make

# cmdstanr asks for these just before it would compile C++ of its own.
print-CPPFLAGS_SUNDIALS print-CXXFLAGS:
	$(error @NEEDS_CPP@)

print-%:
	@echo $* = "$$GPU_HMC_VALUE"
export GPU_HMC_VALUE = $($*)
