library(jsonlite)
rows <- read.csv("data.csv")
score <- mean((rows$x > 0.5) == rows$label)
writeLines(c("model & accuracy \\\\", sprintf("cutoff & %.2f \\\\", score)), "table.tex")
