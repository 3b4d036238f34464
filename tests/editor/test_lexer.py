from pathlib import Path

import pytest
from pygments import token

from tnlang.editor.lexer import TnLexer

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.tn"))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_every_character_of_the_examples_is_known(path):
    kinds, texts = zip(*TnLexer().get_tokens(path.read_text()), strict=True)
    assert token.Error not in kinds
    assert "".join(texts) == path.read_text()


def test_kinds_of_token():
    tokens = TnLexer().get_tokens("node χ(legs[1..2]) ~ normal(1e-3) # leg")
    assert [(kind, text) for kind, text in tokens if text not in " \n()[]"] == [
        (token.Keyword, "node"),
        (token.Name.Function, "χ"),
        (token.Name, "legs"),
        (token.Number, "1"),
        (token.Operator, ".."),
        (token.Number, "2"),
        (token.Operator, "~"),
        (token.Name.Builtin, "normal"),
        (token.Number, "1e-3"),
        (token.Comment.Single, "# leg"),
    ]


def test_a_word_that_is_not_reserved_is_a_keyword_only_where_it_acts_as_one():
    def keywords(text):
        return [word for kind, word in TnLexer().get_tokens(text) if kind is token.Keyword]

    text = "network F(n) { array A(2); if n {} else { for k in n..1 step -1 {} } }"
    assert keywords(text) == ["network", "array", "if", "else", "for", "in", "step"]
    assert keywords("let step = 2, network = else * step; node array(i)") == ["let", "node"]
