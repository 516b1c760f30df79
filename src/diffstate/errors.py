"""The errors and warnings that users meet."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """A mistake in the call, or a damaged file. The message names the cause and the remedy."""


class Untestable(InputError):
    """The data cannot answer a question. For one cell type or contrast, `compare` records it and goes on."""


class Unreadable(InputError):
    """A file is damaged or of another kind, and the message already names it."""


class DesignWarning(UserWarning):
    """The analysis is valid, but another design would probably suit the study better."""


def listing(names: Iterable[object], most: int = 12) -> str:
    """Quote names for a message, cutting a long list short."""
    quoted = [repr(str(name)) for name in names]
    more = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest match if there is one."""
    known = list(known)
    by_lower_case = {option.lower(): option for option in known}
    close = get_close_matches(str(name).lower(), by_lower_case, n=1)
    hint = f" Did you mean {by_lower_case[close[0]]!r}?" if close else ""
    choices = f"Choose from {listing(known, 30)}." if known else "There are none to choose from."
    return InputError(f"There is no {what} {str(name)!r}.{hint} {choices}")


def optional(module: str, extra: str, purpose: str) -> ModuleType:
    """Import what only an extra installs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs the extra {extra!r}. In diffstate's source folder, run: pip install '.[{extra}]'"
        ) from error
