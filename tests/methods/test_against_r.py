"""Every method and option, through `compare`, against R."""

import anndata
import numpy as np
import pandas as pd
import pytest

import diffstate as ds
from tests.helpers import log_p_error, recorded

OPTIONS = {"robust": {"robust": True}, "threshold": {"lfc_threshold": 0.5}, "joint": {"contrasts": [ds.Joint("group")]}}
TOLERANCES = {"voom": 1e-5, "limma": 1e-5, "edger": 0.01, "deseq2": 0.05}
RUNS = [
    (case, key)
    for case in ("three_groups", "paired", "covariate", "two_v_two")
    for key in recorded(case)
    if key.split()[0] in ds.methods.METHODS
]
# Where a donor has no counts, edgeR's common dispersion takes in how far its fit happened to run towards zero.
# That is 2% here, and the robust prior magnifies it.
KNOWN_DEPARTURES = {("paired", "edger-ql robust"): 0.03}


@pytest.mark.parametrize(("case", "key"), RUNS)
def test_method_equals_r(case, key):
    r, (method, *option) = recorded(case), key.split()
    covariates = {f"x{i}": column for i, column in enumerate(r["design"].T[int(r["group"].max()) + 1 :])}
    names = [f"s{i}" for i in range(len(r["group"]))]
    data = anndata.AnnData(r["counts"], pd.DataFrame({"sample": names, "group": r["group"], **covariates}, names))
    arguments = {"contrasts": [ds.Contrast(1, 0)], **OPTIONS.get("".join(option), {})}
    design = " + ".join(["C(group)", *(f"numeric({name})" for name in covariates)])
    table = ds.compare(
        data,
        sample="sample",
        condition="group",
        design=design,
        method=method,
        aggregated=True,
        filter_genes=False,
        **arguments,
    ).table
    tolerance = KNOWN_DEPARTURES.get((case, key), TOLERANCES[method.split("-")[0]])
    assert log_p_error(table["p_value"], r[key]["p_value"]).max() < tolerance
    np.testing.assert_allclose(table["log2fc"], r[key].get("log2fc", np.nan), atol=tolerance)
