library(DESeq2)

counts <- t(given$counts)
dimnames(counts) <- list(seq_len(nrow(counts)), seq_len(ncol(counts)))
residuals <- suppressWarnings(sctransform::vst(counts, min_cells = 0, verbosity = 0)$y)
out$vst <- signif(t(unname(residuals))[1:40, ], 4)

dds <- DESeqDataSetFromMatrix(counts, data.frame(cell = colnames(counts)), ~1)
sizeFactors(dds) <- colSums(counts) / mean(colSums(counts))
out$`vst-deseq2` <- signif(t(unname(assay(varianceStabilizingTransformation(dds))))[1:40, ], 5)
