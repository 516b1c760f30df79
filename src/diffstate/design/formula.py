"""Parse a design formula. Nothing in it is ever evaluated as Python."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from diffstate.errors import InputError

NUMERIC_FUNCTIONS = ("numeric", "log", "log2", "log10")
CURVE_FUNCTIONS = ("ns", "poly")
MOST_NAMES, MOST_TERMS, MOST_CURVE_DF = 50, 256, 20

_PLAIN_NAME = r"[^\W\d][\w.]*"
_NAME = re.compile(rf"`([^`]+)`|(?<![\w.%])({_PLAIN_NAME})(?![\w.]|\s*[(=])")
_CALL = re.compile(r"(\w+)\(v(\d+)(?:, (?:df=|degree=)?(\d+))?\)")
_INSIDE = r"(?:[^()|]|\([^()|]*\))+"
_RANDOM = re.compile(rf"(?:^|\+)\s*\(({_INSIDE})(\|\|?)([^()|]+)\)\s*(?=$|[-+])")
_HELP = (
    "A design joins column names with + : * and /, as in '~ donor + time * group'. It may use C(x), numeric(x), "
    "log(x), log2(x), log10(x), ns(x, 3), poly(x, 2), and added random terms such as (1 | donor) or (time | donor). "
    "Put `backticks` around a name with spaces or symbols."
)


def quoted(column: str) -> str:
    """A column's name as a formula needs it."""
    return column if re.fullmatch(_PLAIN_NAME, column) else f"`{column}`"


@dataclass(frozen=True)
class Factor:
    """A column, as it is or inside a function. `df` is the number of columns of a curve."""

    column: str
    function: str = ""
    df: int = 1

    def __str__(self) -> str:
        arguments = quoted(self.column) + (f", {self.df}" if self.function in CURVE_FUNCTIONS else "")
        return f"{self.function}({arguments})" if self.function else arguments


Term = tuple[Factor, ...]


def term_text(term: Term) -> str:
    return ":".join(map(str, term))


def term_columns(term: Term) -> set[str]:
    return {factor.column for factor in term}


@dataclass(frozen=True)
class RandomTerm:
    """(terms | groups): coefficients that differ at random between the combinations of `groups`."""

    groups: tuple[str, ...]
    terms: tuple[Term, ...] = ()
    intercept: bool = True
    correlated: bool = True

    def __str__(self) -> str:
        inner = " + ".join([str(int(self.intercept)), *map(term_text, self.terms)])
        return f"({inner} {'|' if self.correlated else '||'} {':'.join(map(quoted, self.groups))})"


@dataclass(frozen=True)
class Formula:
    """`terms` and `factors` are the fixed ones."""

    terms: tuple[Term, ...]
    intercept: bool = True
    random: tuple[RandomTerm, ...] = ()

    @classmethod
    def of_columns(cls, *terms: Iterable[str]) -> "Formula":
        return cls(tuple(tuple(map(Factor, columns)) for columns in terms))

    @property
    def factors(self) -> list[Factor]:
        return list(dict.fromkeys(factor for term in self.terms for factor in term))

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*(factor.column for factor in self.all_factors), *self.groups]))

    @property
    def all_factors(self) -> list[Factor]:
        """With those of random slopes."""
        return list(dict.fromkeys([*self.factors, *(f for own in self.random for term in own.terms for f in term)]))

    @property
    def groups(self) -> list[str]:
        return list(dict.fromkeys(column for term in self.random for column in term.groups))

    def with_random(self, column: str) -> "Formula":
        return replace(self, random=(*self.random, RandomTerm((column,))))

    def with_first(self, column: str) -> "Formula":
        return replace(self, terms=((Factor(column),), *self.terms))

    def __str__(self) -> str:
        return "~ " + " + ".join(
            [*([] if self.intercept else ["0"]), *map(term_text, self.terms), *map(str, self.random)]
        )


def parse_formula(text: str) -> Formula:
    """Expand the operators of `text` into terms."""
    if not isinstance(text, str):
        raise InputError(f"The design must be text, not {type(text).__name__}. {_HELP}")
    names: list[str] = []

    def stand_in(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        names.append(name)
        return f"v{names.index(name)}"

    plain = _NAME.sub(stand_in, text).strip().removeprefix("~").strip()
    random: list[RandomTerm] = []
    for inner, bars, grouping in _RANDOM.findall(plain):
        slopes, groups = _expand(inner, names, text), _expand(grouping, names, text).terms
        if not groups or any(f.function for term in groups for f in term) or not (slopes.intercept or slopes.terms):
            raise InputError(f"Cannot read a random term of the design {text!r}. {_HELP}")
        columns = (tuple(factor.column for factor in term) for term in groups)
        random += [RandomTerm(own, slopes.terms, slopes.intercept, bars == "|") for own in columns]
    return replace(_expand(_RANDOM.sub("", plain), names, text), random=tuple(dict.fromkeys(random)))


def _expand(plain: str, names: list[str], text: str) -> Formula:
    """The terms of `plain`, in which each column's name is v and its position in `names`."""
    # Imported here because a run with the default design has no use for it.
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    if not re.fullmatch(r"[\w\s+\-*/:^(),=]*", plain, re.ASCII) or re.search(
        r"(\*\*|\^)(?!\s*[23]\s*($|[-+)]))", plain
    ):
        raise InputError(f"Cannot read the design {text!r}. {_HELP}")
    _check_size(plain, len(names))
    try:
        parsed = DefaultFormulaParser(feature_flags=set()).get_terms(plain).root
    except (FormulaicError, SyntaxError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"Cannot read the design {text!r}. {_HELP}") from error
    expressions = [[factor.expr for factor in term.factors] for term in parsed]
    terms = [tuple(_factor(expression, names, text) for expression in term) for term in expressions if term != ["1"]]
    if len(terms) > MOST_TERMS:
        raise InputError(f"The design expands to {len(terms)} terms; the limit is {MOST_TERMS}.")
    return Formula(tuple(terms), ["1"] in expressions)


def _check_size(plain: str, n_names: int) -> None:
    """Refuse, without expanding it, a formula whose expansion could be enormous."""
    products = len(re.findall(r"(?<!\*)\*(?!\*)|\)\s*[:/]\s*\(", plain)) + 4 * len(re.findall(r"\*\*|\^", plain))
    if n_names > MOST_NAMES or products > 7:
        raise InputError(
            f"The design has {n_names} names and {products} products (a power counts as 4); "
            f"the limits are {MOST_NAMES} and 7. Write out only the interactions that you need."
        )


def _factor(expression: str, names: list[str], text: str) -> Factor:
    if re.fullmatch(r"v\d+", expression):
        return Factor(names[int(expression[1:])])
    call = _CALL.fullmatch(expression)
    if call and call[1] in ("C", *NUMERIC_FUNCTIONS) and not call[3]:
        return Factor(names[int(call[2])], call[1])
    if call and call[1] in CURVE_FUNCTIONS and 1 <= int(call[3] or 0) <= MOST_CURVE_DF:
        return Factor(names[int(call[2])], call[1], int(call[3]))
    shown = re.sub(r"\bv(\d+)\b(?!\s*[(=])", lambda match: names[int(match[1])], expression)
    raise InputError(f"Cannot use {shown!r} in the design {text!r}. {_HELP}")
