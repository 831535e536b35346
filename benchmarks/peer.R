# Time one R solver on the files in a folder, and write its last precision matrix there.
arguments <- commandArgs(TRUE)
peer <- arguments[1]
setwd(arguments[2])
p <- as.integer(arguments[3])
threshold <- as.numeric(arguments[4])
alphas <- as.numeric(arguments[-(1:4)])
read <- function(name) matrix(readBin(name, "double", p * p), p)
S <- read("S")
weights <- read("weights")
suppressMessages(library(peer, character.only = TRUE))

fit <- function(penalty, alpha, last) switch(peer,
  glassoFast = if (is.null(last)) glassoFast(S, penalty, thr = threshold) else
    glassoFast(S, penalty, thr = threshold, start = "warm", w.init = last$w, wi.init = last$wi),
  glasso = glasso(S, penalty, thr = threshold),
  huge = list(wi = as.matrix(huge(S, alpha, method = "glasso", verbose = FALSE)$icov[[1]]))
)
times <- c()
while (length(times) < 5 && sum(times) < 1) {
  last <- NULL
  elapsed <- 0
  for (alpha in alphas) {
    penalty <- alpha * weights
    start <- Sys.time()
    last <- fit(penalty, alpha, last)
    elapsed <- elapsed + as.numeric(Sys.time() - start, units = "secs")
  }
  times <- c(times, elapsed)
}
writeBin(as.vector(last$wi), "precision")
cat(min(times))
