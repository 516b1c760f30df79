# Rscript validation/r/rds_fixtures.R tests/data/rds: one small study, saved as each kind of R object.
suppressMessages({ library(SeuratObject); library(SingleCellExperiment); library(Matrix) })
setwd(commandArgs(trailingOnly = TRUE)[1])
set.seed(1)
cells <- expand.grid(i = 1:12, type = c("B", "CD4+ T"), donor = 1:3, stim = c("ctrl", "stim"))[sample(144), -1]
cells$sample <- paste0(cells$stim, cells$donor)
cells$singlet <- c(NA, rep(TRUE, 143))
rownames(cells) <- paste0("cell", 1:144)
counts <- matrix(rpois(30 * 144, 1:30 / 5), 30, dimnames = list(c(paste0("g", 1:29), "NA"), rownames(cells)))
write.csv(cbind(cells, t(counts)), "study.csv")
sparse <- as(counts, "CsparseMatrix")
save_as <- function(object, name) saveRDS(object, paste0(name, ".rds"), compress = "xz")

seurat <- CreateSeuratObject(sparse, meta.data = cells)
seurat[["ADT"]] <- CreateAssayObject(sparse[1:4, ] * 10)
DefaultAssay(seurat) <- "ADT"
save_as(seurat, "seurat4")

# The slots of SeuratObject 5, which Debian lacks. Its layers have no names; two maps say what each holds.
setClass("LogMap", contains = "matrix")
setClass("Assay5", representation(layers = "list", cells = "LogMap", features = "LogMap", meta.data = "data.frame"))
split_by_stim <- function(genes) {
  own <- sapply(c(counts.ctrl = "ctrl", counts.stim = "stim"), function(level) setNames(cells$stim == level, rownames(cells)))
  dimnames(genes) <- list(rownames(counts), colnames(own))
  layers <- lapply(setNames(nm = colnames(own)), function(k) as(unname(counts[genes[, k], own[, k]]), "CsparseMatrix"))
  seurat@assays <- list(RNA = new("Assay5", layers = layers, cells = new("LogMap", own), features = new("LogMap", genes),
                                  meta.data = data.frame(row.names = 1:30)))
  seurat
}
save_as(split_by_stim(matrix(TRUE, 30, 2)), "seurat5_split")
save_as(split_by_stim(cbind(TRUE, 1:30 != 3)), "seurat5_split_unequal")

sce <- SingleCellExperiment(list(logcounts = log1p(sparse), counts = sparse), colData = cells)
altExp(sce, "ADT") <- SingleCellExperiment(list(counts = sparse[1:4, ] * 10))
save_as(sce, "sce")
save_as(SingleCellExperiment(list(counts = counts), colData = cells), "sce_dense")
save_as(SingleCellExperiment(list(logcounts = log1p(sparse)), colData = cells), "sce_no_counts")
save_as(SingleCellExperiment(list(counts = DelayedArray::DelayedArray(counts)), colData = cells), "sce_delayed")
save_as(cells, "data_frame")

# As muscat's aggregateData lays it out.
ids <- factor(cells$sample)
sums <- lapply(split(seq_along(ids), cells$type), function(own) t(rowsum(t(counts[, own]), ids[own])))
bulk <- SingleCellExperiment(sums, colData = data.frame(stim = factor(sub(".$", "", levels(ids))), row.names = levels(ids)))
metadata(bulk)$agg_pars <- list(assay = "counts", by = c("type", "sample"), fun = "sum", scale = FALSE)
int_colData(bulk)$n_cells <- lapply(split(cells$type, ids), function(own) c(table(own)))
save_as(bulk, "muscat_sums")
metadata(bulk)$agg_pars$fun <- "mean"
save_as(bulk, "muscat_means")
