"""The table of methods."""

from diffstate.errors import unknown
from diffstate.methods.base import Method
from diffstate.methods.beyond_mean import Detection, Distribution, TwoStage
from diffstate.methods.cell_mixed import MmDream, MmDream2, MmNbinom, MmPoisson, MmVst
from diffstate.methods.cell_tests import AdGroup, AdSample, Mast, Scdd
from diffstate.methods.deseq2 import Deseq2
from diffstate.methods.dream import Dream
from diffstate.methods.edger import EdgerLRT, EdgerQL, EdgerQLv3
from diffstate.methods.hetql import HetQL
from diffstate.methods.limma import LimmaTrend, Voom, VoomByGroup, VoomQW, VoomQWB

__all__ = ["METHODS", "Dream", "Method", "MmDream", "MmDream2", "MmVst", "Scdd", "VoomByGroup"]

DEFAULT = HetQL.name
METHODS: dict[str, type[Method]] = {
    method.name: method
    for method in (
        HetQL,
        EdgerQL,
        EdgerQLv3,
        EdgerLRT,
        Deseq2,
        Voom,
        VoomQW,
        VoomQWB,
        VoomByGroup,
        LimmaTrend,
        Dream,
        MmDream,
        MmDream2,
        MmVst,
        MmNbinom,
        MmPoisson,
        AdSample,
        AdGroup,
        Mast,
        Scdd,
        Detection,
        TwoStage,
        Distribution,
    )
}


def find_method(method: str | Method | None, has_random_terms: bool = False) -> Method:
    """A method from its name, with default options, or as it is."""
    if isinstance(method, Method):
        return method
    name = str(method) if method is not None else Dream.name if has_random_terms else DEFAULT
    if name not in METHODS:
        raise unknown("method", name, METHODS)
    return METHODS[name]()
