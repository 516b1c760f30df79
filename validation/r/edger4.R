library(edgeR)
stopifnot(packageVersion("edgeR") >= "4.4", packageVersion("limma") >= "3.62")
source(Sys.getenv("VOOM_BY_GROUP"))

design <- given$design
group <- factor(given$group)
levels_tested <- 2:nlevels(group)
y <- calcNormFactors(DGEList(t(given$counts)))
out$keep <- unname(filterByExpr(y$counts, group = group))
out$keep_by_design <- unname(filterByExpr(y$counts, design = design))
out$good_turing <- unname(goodTuringProportions(y$counts)[, 1])
out$tmm <- y$samples$norm.factors
out$abundance <- aveLogCPM(y)
out$common_dispersion <- estimateGLMCommonDisp(y, design)$common.dispersion
out$bcv <- sapply(levels(group), function(g) sqrt(estimateCommonDisp(DGEList(y$counts[, group == g]))$common.dispersion))

columns <- function(test) list(log2fc = test$table$logFC, p_value = test$table$PValue)
fit <- glmQLFit(y, design)
out$ql_scale <- fit$s2.post
out$`edger-ql` <- columns(glmQLFTest(fit, 2))
out$`edger-ql threshold` <- columns(glmTreat(fit, 2, lfc = 0.5))
out$`edger-ql joint` <- list(p_value = glmQLFTest(fit, levels_tested)$table$PValue)
out$`edger-ql robust` <- columns(glmQLFTest(glmQLFit(y, design, robust = TRUE), 2))
by_observation <- outer(1 + seq_len(nrow(y)) %% 3, 0.02 * (1 + given$group))
out$ql_by_observation <- columns(glmQLFTest(glmQLFit(y, design, dispersion = by_observation), 2))

record <- function(name, values, trend = FALSE) {
  fit <- lmFit(values, design)
  pick <- function(f) list(log2fc = unname(f$coefficients[, 2]), p_value = unname(f$p.value[, 2]))
  out[[name]] <<- pick(eBayes(fit, trend = trend))
  out[[paste(name, "robust")]] <<- pick(eBayes(fit, trend = trend, robust = TRUE))
  out[[paste(name, "threshold")]] <<- pick(treat(fit, lfc = 0.5, trend = trend))
}
v <- voom(y, design)
out$voom_weights <- t(unname(v$weights))[, 1:20]
record("voom", v)
v <- voomWithQualityWeights(y, design)
out$sample_weights <- v$targets$sample.weights
record("voom-qw", v)
record("voom-qwb", voomWithQualityWeights(y, design, var.group = group))
record("voom-by-group", voomByGroup(y, group, design, dynamic = tabulate(group) <= 2, print = FALSE))
values <- cpm(y, log = TRUE)
record("limma-trend", values, trend = TRUE)
out$`limma-trend joint` <- list(p_value = eBayes(lmFit(values, design), trend = TRUE)[, levels_tested]$F.p.value)
