# Time one R package's whole job, with its defaults, on the table in a file.
arguments <- commandArgs(TRUE)
peer <- arguments[1]
X <- matrix(readBin(arguments[2], "double", file.size(arguments[2]) / 8), as.integer(arguments[3]))
suppressMessages(library(peer, character.only = TRUE))
start <- Sys.time()
invisible(capture.output(network <- switch(peer,
  huge = huge.select(huge(X, method = "mb", verbose = FALSE), verbose = FALSE),
  GeneNet = network.test.edges(ggm.estimate.pcor(X, verbose = FALSE), plot = FALSE, verbose = FALSE)
)))
cat(as.numeric(Sys.time() - start, units = "secs"))
