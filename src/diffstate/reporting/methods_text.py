"""The methods paragraph, with its references."""

import re

from diffstate.analysis.options import FEWEST_DETECTED
from diffstate.analysis.run_record import RunRecord

_REFERENCES = {
    "bh": "Benjamini Y, Hochberg Y (1995). Journal of the Royal Statistical Society B 57, 289-300.",
    "muscat": "Crowell HL et al. (2020). Nature Communications 11, 6077.",
    "tmm": "Robinson MD, Oshlack A (2010). Genome Biology 11, R25.",
    "edger4": "Chen Y, Chen L, Lun ATL, Baldoni PL, Smyth GK (2024). bioRxiv 2024.01.21.576131.",
    "ql": "Lund SP, Nettleton D, McCarthy DJ, Smyth GK (2012). Stat Appl Genet Mol Biol 11(5), article 8.",
    "glm": "McCarthy DJ, Chen Y, Smyth GK (2012). Nucleic Acids Research 40, 4288-4297.",
    "deseq2": "Love MI, Huber W, Anders S (2014). Genome Biology 15, 550.",
    "voom": "Law CW, Chen Y, Shi W, Smyth GK (2014). Genome Biology 15, R29.",
    "qw": "Liu R et al. (2015). Nucleic Acids Research 43, e97.",
    "groups": "You Y et al. (2023). Genome Biology 24, 107.",
    "lmer": "Kuznetsova A, Brockhoff PB, Christensen RHB (2017). Journal of Statistical Software 82(13).",
    "lme4": "Bates D, Mächler M, Bolker B, Walker S (2015). Journal of Statistical Software 67(1).",
    "tmb": "Brooks ME et al. (2017). The R Journal 9(2), 378-400.",
    "ad": "Scholz FW, Stephens MA (1987). Journal of the American Statistical Association 82, 918-924.",
    "mast": "Finak G et al. (2015). Genome Biology 16, 278.",
    "scdd": "Korthauer KD et al. (2016). Genome Biology 17, 222.",
    "treat": "McCarthy DJ, Smyth GK (2009). Bioinformatics 25, 765-771.",
    "camera": "Wu D, Smyth GK (2012). Nucleic Acids Research 40, e133.",
}
_HETQL = (
    "hetql, diffstate's own extension of edgeR's quasi-likelihood F-test [edger4] with a negative binomial dispersion "
    "for each group, a term for each sample's number of cells, and less weight for outlying samples"
)
_ON_CELLS = "mixed model of single cells with a random intercept for each sample"
TESTS = {
    "hetql": _HETQL,
    "edger-ql": "the bias-adjusted quasi-likelihood F-test of edgeR 4 [edger4]",
    "edger-ql-v3": "the quasi-likelihood F-test of edgeR 3 [ql]",
    "edger-lrt": "edgeR's likelihood-ratio test [glm]",
    "deseq2": "DESeq2's Wald test [deseq2], without outlier or independent filtering",
    "voom": "voom and moderated t-tests [voom]",
    "voom-qw": "voom with a quality weight for each sample [qw]",
    "voom-qwb": "voom with a quality weight for each group [groups]",
    "voom-by-group": "voomByGroup [groups]",
    "limma-trend": "limma-trend [voom]",
    "dream": "a precision-weighted linear mixed model of log CPM, with Satterthwaite's degrees of freedom [lmer]",
    "mm-dream": f"a linear {_ON_CELLS} [lmer]",
    "mm-dream2": f"a linear {_ON_CELLS} [lmer] and precision weights from a mixed fit",
    "mm-vst": f"a moderated linear {_ON_CELLS} [lmer]",
    "mm-nbinom": f"a negative binomial {_ON_CELLS} [tmb]",
    "mm-poisson": f"a Poisson {_ON_CELLS} [lme4]",
    "ad-sample": "the k-sample Anderson-Darling test [ad] between the cells of the samples",
    "ad-group": "the k-sample Anderson-Darling test [ad] between the cells of the groups",
    "mast": "MAST's hurdle model [mast]",
    "scdd": "scDD's Kolmogorov-Smirnov test [scdd]",
    "detection": f"{_HETQL}, applied to the number of cells that express each gene at equal depth",
    "two-stage": f"a two-stage test of expression and detection, each by {_HETQL}",
    "distribution": f"{_HETQL}, combined with a moderated test of the dispersion between each sample's cells",
}
_SET_TESTS = {
    "overlap": "Gene sets were tested for over-representation among the hits by the hypergeometric test, against the "
    "tested genes.",
    "rank": "Gene sets were tested by a rank-sum test that allows for correlation between genes [camera].",
}


def methods_text(run: RunRecord, set_test: str | None, has_cell_counts: bool) -> tuple[str, list[str]]:
    """The paragraph, and the references in the order of their numbers."""
    settings = run.settings
    cited: list[str] = []

    def cite(text: str) -> str:
        cited.extend(key for key in re.findall(r"\[(\w+)]", text) if key not in cited)
        return re.sub(r"\[(\w+)]", lambda match: f"[{cited.index(match[1]) + 1}]", text)

    values = (
        f"the {settings['stat']} of {settings['values']} in each sample"
        if settings["stat"]
        else f"each cell's {settings['values']}"
    )
    small = (
        f"Samples with fewer than {settings['min_cells']} cells of a type, and levels" if has_cell_counts else "Levels"
    )
    genes = (
        "too few counts (by edgeR's filterByExpr rule)"
        if settings["stat"]
        else f"counts in fewer than {FEWEST_DETECTED} cells"
    )
    sentences = [
        cite(f"Differential state analysis [muscat] was run with diffstate {run.versions['diffstate']}, on {values}."),
        f"{small} with fewer than {settings['min_samples']} samples{',' * has_cell_counts} were left out, "
        f"as were genes with {genes if settings['filter_genes'] else 'no counts'}.",
        cite(_normalisation(settings)),
        f"Each cell type was fitted on its own with the design {settings['design']}, and tested by "
        + cite(TESTS.get(settings["method"], "a custom method") + "."),
        "The empirical Bayes prior was the robust one." * settings["robust"],
        "The test was run as published, without diffstate's safeguards." * settings["as_published"],
        cite(f"The null hypothesis was an absolute log2 fold change of at most {settings['lfc_threshold']:g} [treat].")
        if settings["lfc_threshold"]
        else "",
        cite("P-values were adjusted within each cell type and contrast [bh], and hits called at a 5% FDR."),
        cite(_SET_TESTS.get(set_test or "", "")),
    ]
    return " ".join(filter(None, sentences)), [_REFERENCES[key] for key in cited]


def _normalisation(settings: dict) -> str:
    if settings["offsets"]:
        return "Library sizes were given as offsets."
    if settings["control_genes"]:
        return f"Libraries were normalised by {len(settings['control_genes'])} control genes."
    if settings["values"] not in ("counts", "scalecpm") or (settings["as_published"] and not settings["stat"]):
        return "Cells were normalised by their total counts."
    return f"Libraries were normalised by {'the median of ratios' if settings['method'] == 'deseq2' else 'TMM [tmm]'}."
