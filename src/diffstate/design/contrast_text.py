"""The text form of contrasts, for the command line.

stim vs ctrl                    mean(low, high) vs ctrl
stim vs ctrl within sex=F       [stim=stim, sex=F] vs [stim=ctrl, sex=M]
(stim vs ctrl within sex=F) - (stim vs ctrl within sex=M)
joint(time:group)               pairs               B vs rest               each vs rest
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from diffstate.design.contrasts import Contrast, Joint, Pairs, Question, VersusRest
from diffstate.errors import InputError

_TOKEN = re.compile(
    r'\s*(?:"((?:[^"]|"")*)"|(mean\(|[()\[\],=]|(?:vs|within)(?=\s))|((?:(?!\s+(?:vs|within)\s)[^()\[\],="])+))'
)
_HELP = (
    "Write it like 'stim vs ctrl', 'mean(low, high) vs ctrl', 'stim vs ctrl within sex=F', '(A vs B) - (C vs D)', "
    "'joint(term)', 'pairs' or 'each vs rest', with \"double quotes\" around a label that has brackets, commas or ="
)


def quoted_label(text: str) -> str:
    """A label as the text form needs it."""
    match = _TOKEN.fullmatch(text)
    plain = match and match[3] == text.strip() == text and not re.search(r"(^|\s)(vs|within)($|\s)", text)
    return text if plain else '"' + text.replace('"', '""') + '"'


def parse_contrast(text: str, condition: str, levels: Sequence[str]) -> Question:
    """Read the text form. Two whole levels around " vs " are always taken as they stand."""
    splits = [(text[: match.start()], text[match.end() + 3 :]) for match in re.finditer(" (?=vs )", text)]
    exact = [Contrast(*sides) for sides in splits if set(sides) <= set(levels)]
    if len(exact) == 1:
        return exact[0]
    text = text.strip()
    if text == "pairs":
        return Pairs()
    if joint := re.fullmatch(r"joint\((.+)\)", text):
        return Joint(joint[1].strip())
    parser = _Parser(text, condition)
    if parser.take("("):
        first = parser.contrast(")")
        if parser.label() != "-" or not parser.take("("):
            raise parser.error()
        question: Question = first - parser.contrast(")")
    else:
        question = parser.contrast()
    if parser.tokens:
        raise parser.error()
    if isinstance(question, Contrast) and question.reference == "rest" and "rest" not in levels:
        return VersusRest(None if question.test == "each" and "each" not in levels else question.test)
    return question


class _Parser:
    def __init__(self, text: str, condition: str) -> None:
        self.text, self.condition = text, condition
        self.tokens: list[tuple[str, str]] = []
        position = 0
        while position < len(text):
            match = _TOKEN.match(text, position)
            if not match:
                raise self.error()
            word = match[3].strip() if match[3] else (match[1] or "").replace('""', '"')
            self.tokens.append((match[2], "") if match[2] else ("label", word))
            position = match.end()

    def error(self) -> InputError:
        return InputError(f"Cannot read the contrast {self.text!r}. {_HELP}.")

    def take(self, kind: str) -> bool:
        found = bool(self.tokens) and self.tokens[0][0] == kind
        if found:
            del self.tokens[0]
        return found

    def expect(self, kind: str) -> None:
        if not self.take(kind):
            raise self.error()

    def label(self) -> str:
        word = self.tokens[0][1] if self.tokens else ""
        self.expect("label")
        return word

    def levels(self) -> str | list[str]:
        if not self.take("mean("):
            return self.label()
        found = [self.label()]
        while self.take(","):
            found.append(self.label())
        self.expect(")")
        return found

    def assignments(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        while not found or self.take(","):
            column = self.label()
            self.expect("=")
            if column in found:
                raise self.error()
            found[column] = self.levels()
        return found

    def side(self) -> Any:
        if not self.take("["):
            return self.levels()
        setting = self.assignments()
        self.expect("]")
        return setting

    def contrast(self, closing: str = "") -> Contrast:
        sides = [self.side()]
        self.expect("vs")
        sides.append(self.side())
        if self.take("within"):
            shared = self.assignments()
            sides = [side if isinstance(side, Mapping) else {self.condition: side} for side in sides]
            if any(shared.keys() & side.keys() for side in sides):
                raise self.error()
            sides = [{**side, **shared} for side in sides]
        if closing:
            self.expect(closing)
        return Contrast(*sides)
