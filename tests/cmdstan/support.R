# What the R scripts share. Each is given a folder from `gpu-hmc cmdstan` first; `check` does that.

arguments <- commandArgs(trailingOnly = TRUE)

# Switches to the folder, and leaves on the PATH only the few programs that cmdstanr needs.
use_folder <- function() {
  programs <- file.path(tempdir(), "programs")
  dir.create(programs)
  file.symlink(Sys.which(c("make", "grep", "sh", "echo", "rm", "which", "uname")), programs)
  Sys.setenv(PATH = programs)
  stopifnot(Sys.which(c("g++", "c++", "clang++", "x86_64-conda-linux-gnu-c++")) == "")
  suppressMessages(cmdstanr::set_cmdstan_path(arguments[1]))
  # cmdstanr keeps a program's executable beside it, whoever made that.
  options(cmdstanr_write_stan_file_dir = file.path(tempdir(), "gpu-hmc"))
  dir.create(getOption("cmdstanr_write_stan_file_dir"))
}

# Runs one check, and names it once it has passed.
check <- function(claim, code) {
  seconds <- system.time(code)[["elapsed"]]
  cat(sprintf("ok %5.1f s  %s\n", seconds, claim))
}

# All that some code prints, says, warns of or fails with.
console_of <- function(code) {
  said <- character()
  keep <- function(condition) said <<- c(said, conditionMessage(condition), condition$stderr)
  printed <- capture.output(invisible(tryCatch(
    withCallingHandlers(code,
      message = function(condition) { keep(condition); tryInvokeRestart("muffleMessage") },
      warning = function(condition) { keep(condition); tryInvokeRestart("muffleWarning") }
    ),
    error = keep
  )))
  paste(c(printed, said), collapse = "\n")
}
