library(lmerTest); library(limma)
d <- with(given, data.frame(donor = factor(donor), site = factor(donor %/% 2), pool = factor(pool), time, group = donor %% 2))
random <- c(intercept = "(1 | donor)", crossed = "(1 | donor) + (1 | pool)", nested = "(1 | site / donor)",
            slope = "(time | donor)", uncorrelated = "(time || donor) + (1 | pool)")
tight <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-9))
each <- function(f) t(sapply(seq_len(ncol(given$values)), f))
for (name in names(random)) {
  fit <- function(g, w) {
    d$y <- given$values[, g]; d$w <- w
    lmer(as.formula(paste("y ~ time + group +", random[name])), d, weights = w, control = tight)
  }
  out[[name]] <- list(
    satterthwaite = each(function(g) c(t(coef(summary(fit(g, given$weights[, g])))[2:3, c(1, 2, 3, 5)]))),
    kenward_roger = each(function(g) {
      m <- fit(g, 1)
      c(coef(summary(m, ddf = "Kenward-Roger"))[3, c(1, 2, 3, 5)], unlist(contest(m, diag(3)[2:3, ], ddf = "Kenward-Roger")[4:6]))
    }))
}
out$shares <- each(function(g) {
  m <- lmer(given$values[, g] ~ time + (1 | donor) + (1 | pool), d, control = tight)
  v <- c(var(d$time * fixef(m)[2]), as.data.frame(VarCorr(m))$vcov)
  v / sum(v)
})
y <- t(given$values); w <- t(given$weights); design <- model.matrix(~ time + group, d)
out$correlation <- duplicateCorrelation(y, design, block = d$donor, weights = w)$consensus
out$blocked <- eBayes(lmFit(y, design, block = d$donor, correlation = out$correlation, weights = w))$p.value[, 3]
