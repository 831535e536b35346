# Write the real data sets as CSV into the folder given.
save <- function(table, name) write.csv(table, file.path(commandArgs(TRUE)[1], paste0(name, ".csv")), row.names = FALSE)
data(stockdata, package = "huge")
data(arth800, package = "GeneNet")
data(big5, package = "qgraph")
data(tcell, package = "longitudinal")

course <- function(series, experiment) {
  design <- longitudinal::get.time.repeats(series)
  data.frame(experiment, replicate = sequence(design$repeats), time = rep(design$time, design$repeats), unclass(series)[, ])
}
save(diff(log(stockdata$data)), "stocks")
save(unclass(arth800.expr)[, ], "arth800")
save(big5, "big5")
save(rbind(course(tcell.34, "e34"), course(tcell.10, "e10")), "tcell")
data(bfi, package = "psych")
data(marks, package = "ggm")
save(bfi[1:25], "bfi")
save(marks, "marks")
