"""The table of methods."""

from diffstate.errors import unknown
from diffstate.methods.base import Method
from diffstate.methods.deseq2 import Deseq2
from diffstate.methods.edger import EdgerLRT, EdgerQL, EdgerQLv3
from diffstate.methods.hetql import HetQL
from diffstate.methods.limma import LimmaTrend, Voom, VoomByGroup, VoomQW, VoomQWB

DEFAULT = HetQL.name
METHODS: dict[str, type[Method]] = {
    method.name: method
    for method in (HetQL, EdgerQL, EdgerQLv3, EdgerLRT, Deseq2, Voom, VoomQW, VoomQWB, VoomByGroup, LimmaTrend)
}


def find_method(method: str | Method | None) -> Method:
    """A method from its name, with default options, or as it is."""
    if isinstance(method, Method):
        return method
    name = DEFAULT if method is None else str(method)
    if name not in METHODS:
        raise unknown("method", name, METHODS)
    return METHODS[name]()
