library(lmerTest); library(glmmTMB); library(MAST)
y <- given$counts; total <- rowSums(y); logs <- log2(y / (total / mean(total)) + 1)
d <- with(given, data.frame(sample = factor(sample), donor = factor(sample %/% 2), stim = sample %% 2, mito,
                            ls = log(total / mean(total))))
each <- function(f, n = ncol(y)) t(sapply(seq_len(n), f))
terms <- c(plain = "stim + (1 | sample)", rich = "stim + mito + (1 | sample) + (1 | donor)")
for (name in names(terms)) {
  form <- function(offset) as.formula(paste("u ~", terms[name], offset))
  v <- limma::voom(t(y), model.matrix(lme4::nobars(form(""))[-2], d))
  out[[name]] <- list(
    logcounts = each(function(g) { d$u <- logs[, g]; coef(summary(lmer(form(""), d)))[2, c(1, 2, 5)] }),
    voom = each(function(g) { d$u <- v$E[g, ]; d$w <- v$weights[g, ]
      coef(summary(lmer(as.formula(paste("u ~", terms[name])), d, weights = w)))[2, c(1, 2, 5)] }),
    poisson = each(function(g) { d$u <- y[, g]
      coef(summary(lme4::glmer(form("+ offset(ls)"), d, family = poisson)))[2, 1:2] / log(2) }),
    nbinom = each(function(g) { d$u <- y[, g]
      coef(summary(glmmTMB(form("+ offset(ls)"), d, family = nbinom1)))$cond[2, 1:2] / log(2) }))
  sca <- FromMatrix(t(logs), d, check_sanity = FALSE)
  out[[name]]$mast <- lrTest(zlm(lme4::nobars(form(""))[-2], sca), "stim")[, "hurdle", "Pr(>Chisq)"]
}
for (by in c("stim", "sample"))
  out[[paste0("ad_", by)]] <- each(function(g) kSamples::ad.test(split(logs[, g], d[[by]]), method = "asymptotic")$ad[1, 2:3])
out$ks <- c(each(function(g) { u <- logs[, g]; ks.test(u[u > 0 & d$stim == 0], u[u > 0 & d$stim == 1], exact = FALSE)$p.value }))
rate <- rowMeans(y > 0)
out$zeros <- c(each(function(g) coef(summary(arm::bayesglm(y[, g] > 0 ~ rate + d$stim, family = binomial)))[3, 4]))
