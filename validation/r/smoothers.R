library(limma)
library(locfit)

x <- given$x
y <- given$y
out$lowess <- approx(lowess(x, y, f = 0.3), xout = x, ties = mean)$y
out$weighted_lowess <- weightedLowess(x, y, given$w, span = 0.4, iterations = 1)$fitted
out$locfit_constant <- unname(fitted(locfit(y ~ x, alpha = 0.3, deg = 0)))
out$locfit_quadratic <- unname(fitted(locfit(y ~ x, weights = given$w)))
out$sheather_jones <- bw.SJ(x)
out$spline <- unname(fitted(lm(y ~ splines::ns(x, 4))))
out$fdr <- p.adjust(pnorm(3 * y), "BH")
for (legacy in c(TRUE, FALSE)) for (robust in c(TRUE, FALSE)) {
  name <- paste0(if (robust) "robust_", if (legacy) "moment" else "likelihood", "_prior")
  out[[name]] <- squeezeVar(given$s2, given$df, x, robust = robust, legacy = legacy)$var.post
}
