library(limma)

sets <- lapply(seq_len(nrow(given$members)), function(row) which(given$members[row, ] == 1))
for (rho in c(0.01, 0.2)) {
  out[[paste0("rank_", rho)]] <- cameraPR(given$scores, sets, use.ranks = TRUE, inter.gene.cor = rho, sort = FALSE)$PValue
}
design <- matrix(1, nrow(given$values))
out$correlation <- sapply(sets, function(set) interGeneCorrelation(t(given$values[, set]), design)$correlation)
