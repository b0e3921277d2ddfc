# Lets R code that was written in RStudio run without it. The packages are locked, so it installs none.

local({
  for (name in getOption("defaultPackages")) library(name, character.only = TRUE)

  replace <- function(package, names, value) {
    attached <- if (paste0("package:", package) %in% search()) as.environment(paste0("package:", package))
    for (place in c(asNamespace(package), attached)) {
      for (name in intersect(names, ls(place))) {
        unlockBinding(name, place)
        assign(name, value, place)
        lockBinding(name, place)
      }
    }
  }
  on_load <- function(package, names, value) {
    setHook(packageEvent(package, "onLoad"), function(...) replace(package, names, value))
  }
  nothing <- function(...) invisible(NULL)

  started <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
  started <- normalizePath(gsub("~+~", " ", c(started, "-")[1], fixed = TRUE), mustWork = FALSE)
  script <- function(...) getOption("running.document", started)

  replace("utils", c("install.packages", "update.packages", "chooseCRANmirror", "View", "memory.limit"), nothing)
  installers <- c("install_github", "install_version", "install_cran", "install_local", "install_deps", "install")
  for (package in c("devtools", "remotes", "BiocManager")) on_load(package, installers, nothing)
  on_load("renv", c("restore", "activate", "init", "install", "snapshot"), nothing)
  on_load("checkpoint", "checkpoint", nothing)

  on_load("rstudioapi", c("getActiveDocumentContext", "getSourceEditorContext"), function(...) list(path = script()))
  on_load("rstudioapi", "documentPath", script)
  on_load("rstudioapi", "getActiveProject", function() Sys.getenv("SRC"))
  # `here` would have found the root by its .git folder.
  if (nzchar(system.file(package = "here"))) file.create(file.path(Sys.getenv("SRC"), ".here"))

  move <- base::setwd
  replace("base", "setwd", function(dir) {
    if (any(grepl("ofile|getSrcDirectory|choose\\.dir", deparse(substitute(dir))))) {
      dir <- tryCatch(dir, error = function(error) NULL)
      if (!isTRUE(nzchar(dir))) dir <- dirname(script())
    }
    if (!dir.exists(dir)) stop(sprintf("cannot change working directory to '%s'", dir))
    move(dir)
  })

  window <- function(...) grDevices::dev.new()
  replace("grDevices", c("x11", "X11", "quartz"), window)
  assign("windows", window, as.environment("Autoloads"))

  # What the authors' session held already. R processes that this one starts are to do without.
  packages <- scan(text = Sys.getenv("R_ATTACH"), what = "", quiet = TRUE)
  earlier <- strsplit(Sys.getenv("R_SESSION"), ":")[[1]]
  Sys.unsetenv(c("R_ATTACH", "R_SESSION"))
  for (name in packages) suppressPackageStartupMessages(library(name, character.only = TRUE))
  assign(".First", envir = globalenv(), function() {
    rm(".First", envir = globalenv())
    for (file in earlier) utils::capture.output(source(file))
  })
})
