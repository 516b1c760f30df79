from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import diffstate as ds
from diffstate.design.contrast_text import parse_contrast, quoted_label
from diffstate.design.formula import parse_formula, quoted

labels = st.text(min_size=1, max_size=8) | st.sampled_from(
    ["vs", "a vs b", "within", "mean(", "CD4+ T", "-", '"', " x"]
)
columns = st.text(min_size=1, max_size=8).filter(lambda name: "`" not in name) | st.sampled_from(
    ["v1", "class", "C", "a|b"]
)


@pytest.mark.parametrize(
    ("text", "expanded"),
    [
        ("a*b", "~ a + b + a:b"),
        ("~ 0 + a/b", "~ 0 + a + a:b"),
        ("~ (a + b + c)^2 - a:b", "~ a + a:c + b + b:c + c"),
        ("~ C(`my batch`) + ns(orig.time, df=3):β", "~ C(`my batch`) + ns(orig.time, 3):β"),
    ],
)
def test_operators_expand(text, expanded):
    assert str(parse_formula(text)) == expanded


@pytest.mark.parametrize(
    "text",
    ["~ a + __import__('os').mkdir('{}')", "~ {{open('{}', 'w')}}", "~ C(open('{}', 'w'))", "y ~ a", "~ a +", "~ ns(a)",
     "~ I(a + b)", "~ (a + b)**40", "~ " + "*".join("abcdefghijklmnopqrst"), "~ " + "(" * 5000 + "a", "~ 2:a"],
)  # fmt: skip
def test_anything_else_is_refused_and_never_run(text, tmp_path):
    with pytest.raises(ds.InputError):
        parse_formula(text.format(tmp_path / "ran"))
    assert not list(tmp_path.iterdir())


@settings(max_examples=200)
@given(st.lists(columns, min_size=3, max_size=3, unique=True))
def test_any_column_name_survives_a_formula(names):
    a, b, c = map(quoted, names)
    formula = parse_formula(f"~ {a} + C({b}):log({c})")
    assert formula.columns == names
    assert parse_formula(str(formula)) == formula


@settings(max_examples=400)
@given(st.lists(st.sampled_from([*"ab+-*/:()~|,`^ 013=", "C(", "ns(", "**", "v7"]), max_size=12).map("".join))
def test_any_formula_is_read_or_refused(text):
    with suppress(ds.InputError):
        formula = parse_formula(text)
        assert not formula.terms or parse_formula(str(formula)).terms == formula.terms


@settings(max_examples=200)
@given(labels, labels, labels, labels)
def test_any_label_survives_a_contrast(a, b, column, level):
    text = "mean({0}, {1}) vs {1} within {2}={3}".format(*map(quoted_label, (a, b, column, level)))
    assert parse_contrast(text, "the condition", []) == ds.Contrast(
        {"the condition": [a, b], column: level}, {"the condition": b, column: level}
    )


@settings(max_examples=400)
@given(
    st.lists(st.sampled_from([*'AB()[],="- ', " vs ", " within ", "mean(", "rest", "joint("]), max_size=10).map("".join)
)
def test_any_contrast_is_read_or_refused(text):
    with suppress(ds.InputError):
        assert type(parse_contrast(text, "group", ["A", "B"])).__module__ == "diffstate.design.contrasts"


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("T (CD4+) vs B", ds.Contrast("T (CD4+)", "B")),
        ("(B vs A) - (D vs C)", ds.Contrast("B", "A") - ds.Contrast("D", "C")),
        ("[g=B, sex=F] vs [g=A, sex=M]", ds.Contrast({"g": "B", "sex": "F"}, {"g": "A", "sex": "M"})),
        ("joint(a:b)", ds.Joint("a:b")),
        ("pairs", ds.Pairs()),
        ("B vs rest", ds.VersusRest("B")),
        ("each vs rest", ds.VersusRest()),
    ],
)
def test_text_forms(text, meaning):
    assert parse_contrast(text, "g", ["A", "B", "T (CD4+)"]) == meaning
