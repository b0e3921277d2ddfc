# Runs the R code of an R Markdown, Quarto or Sweave document, and prints what it shows. Nothing is typeset.
# The text may quote results, so only headings and lines with code are kept, and without the values typed in them.
# Usage: knit.R DOCUMENT [-P NAME:VALUE]... ['list(NAME = VALUE)']

local({
  arguments <- commandArgs(trailingOnly = TRUE)
  document <- normalizePath(arguments[1], mustWork = TRUE)
  options(running.document = document)
  setwd(dirname(document))
  lines <- readLines(document, warn = FALSE, encoding = "UTF-8")
  is_sweave <- grepl("[.][Rr]nw$", document)
  if (!is_sweave && any(grepl("^params:", lines))) {
    params <- lapply(knitr::knit_params(lines), `[[`, "value")
    for (each in setdiff(arguments[-1], "-P")) {
      given <- if (startsWith(each, "list(")) eval(parse(text = each)) else yaml::yaml.load(sub(":", ": ", each))
      params[names(given)] <- given
    }
    assign("params", params, globalenv())
  }

  without_text <- function(lines) {
    opens <- grepl("^\\s*(```+ *\\{[A-Za-z]|<<.*>>=)", lines)
    closes <- grepl(if (is_sweave) "^\\s*@" else "^\\s*```+\\s*$", lines)
    lines <- gsub("`{r} ", "`r ", lines, fixed = TRUE)
    inside <- quoting <- FALSE
    for (at in seq_along(lines)) {
      if (opens[at] && is_sweave) {
        # Sweave's own options are no R, and none of them but `eval` changes what is computed.
        label <- sub("^\\s*<<\\s*(label *= *)?([\\w.-]*)\\s*(,.*)?>>=.*|.*", "\\2", lines[at], perl = TRUE)
        lines[at] <- sprintf("```{r %s%s}", label, if (grepl("eval *= *[Ff]", lines[at])) ", eval=FALSE" else "")
      } else if (inside && closes[at]) {
        lines[at] <- "```"
      } else if (!inside && !opens[at]) {
        lines[at] <- gsub("\\\\Sexpr\\{([^{}]*)\\}", "`r \\1`", sub("^\\\\(sub)*section\\*?\\{(.*)\\}", "# \\2", lines[at]))
        if (grepl("^\\s*```", lines[at])) quoting <- !quoting
        if (quoting || !grepl("^#+ +[[:alpha:]]|`r ", lines[at])) lines[at] <- ""
        # A whole number beside a word is a label, as in "Table 2" or "95% interval".
        lines[at] <- gsub("`r [^`]*`(*SKIP)(*F)|\\d*\\.\\d+|(?<=[=:] )\\d+|(?<=[=:])\\d+", "#", lines[at], perl = TRUE)
      }
      inside <- opens[at] || (inside && !closes[at])
    }
    lines
  }
  # A child document goes through the same.
  child <- function(options) {
    if (isFALSE(options$eval)) return(options)
    copies <- tempfile(basename(options$child), fileext = ".Rmd")
    Map(function(file, copy) writeLines(without_text(readLines(file, warn = FALSE)), copy), options$child, copies)
    utils::modifyList(options, list(child = copies))
  }

  figures <- paste0(Sys.getenv("SHOWN_FIGURES", tempdir()), "/")
  forced <- list(echo = FALSE, cache = FALSE, comment = "", message = FALSE, warning = FALSE, fig.path = figures, dev = "png")
  knitr::opts_chunk$set(error = FALSE, screenshot.force = FALSE)
  knitr::opts_hooks$set(echo = function(options) utils::modifyList(options, c(forced, dev.args = list(list()))))
  knitr::opts_hooks$set(child = child)
  knitr::render_markdown()
  knitr::knit_hooks$set(plot = function(...) "", output = function(text, options) paste0("\n", text, "\n"))
  knitr::pat_md()
  shown <- knitr::knit(text = without_text(lines), quiet = TRUE, envir = globalenv())
  cat(gsub("\n{3,}", "\n\n", shown), "\n")
})
