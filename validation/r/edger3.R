library(edgeR)
library(DESeq2)
stopifnot(packageVersion("edgeR") < "4")

design <- given$design
levels_tested <- 2:length(unique(given$group))
counts <- t(given$counts)
y <- estimateDisp(calcNormFactors(DGEList(counts)), design)
out$trended <- y$trended.dispersion
out$tagwise <- y$tagwise.dispersion

columns <- function(test) list(log2fc = test$table$logFC, p_value = test$table$PValue)
fit <- glmQLFit(y, design)
out$`edger-ql-v3` <- columns(glmQLFTest(fit, 2))
out$`edger-ql-v3 threshold` <- columns(glmTreat(fit, 2, lfc = 0.5))
out$`edger-ql-v3 joint` <- list(p_value = glmQLFTest(fit, levels_tested)$table$PValue)
out$`edger-ql-v3 robust` <- columns(glmQLFTest(glmQLFit(y, design, robust = TRUE), 2))
fit <- glmFit(y, design)
out$`edger-lrt` <- columns(glmLRT(fit, 2))
out$`edger-lrt threshold` <- columns(glmTreat(fit, 2, lfc = 0.5))
out$`edger-lrt joint` <- list(p_value = glmLRT(fit, levels_tested)$table$PValue)
out$`edger-lrt robust` <- columns(glmLRT(glmFit(estimateDisp(y, design, robust = TRUE), design), 2))

colnames(design) <- paste0("x", seq_len(ncol(design)))
dds <- DESeqDataSetFromMatrix(counts, data.frame(design), ~1)
wald <- DESeq(dds, full = design, quiet = TRUE, minReplicatesForReplace = Inf)
out$size_factors <- unname(sizeFactors(wald))
out$deseq2_dispersions <- dispersions(wald)
pick <- function(...) with(results(..., cooksCutoff = FALSE), list(log2fc = log2FoldChange, p_value = pvalue))
out$deseq2 <- pick(wald, name = "x2")
out$`deseq2 threshold` <- pick(wald, name = "x2", lfcThreshold = 0.5)
if (length(levels_tested) > 1) {
  lrt <- nbinomLRT(wald, full = design, reduced = design[, -levels_tested, drop = FALSE], quiet = TRUE)
  out$`deseq2 joint` <- pick(lrt)["p_value"]
}
