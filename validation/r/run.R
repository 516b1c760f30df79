# Rscript run.R SCRIPT INPUT OUTPUT: SCRIPT reads the list `given` and fills the list `out`.
arguments <- commandArgs(trailingOnly = TRUE)
given <- jsonlite::fromJSON(arguments[2])
out <- list()
suppressMessages(source(arguments[1]))
jsonlite::write_json(out, arguments[3], digits = I(9), auto_unbox = TRUE, na = "null")
