"""Highlighting `.tn` text with Pygments, which finds this lexer under the name `tn`."""

from __future__ import annotations

from typing import Any, ClassVar

from tnlang.extras import needs_extra
from tnlang.ir.names import BUILT_INS, FORMATS, FUNCTIONS, KEYWORDS, LAWS, LETTER, WORD

with needs_extra("lsp"):
    from pygments import token
    from pygments.lexer import RegexLexer, bygroups, words

_WORD_END = f"(?!{LETTER})"


class TnLexer(RegexLexer):
    """A lexer for tnlang's specs."""

    name = "tnlang"
    aliases: ClassVar[list[str]] = ["tn", "tnlang"]
    filenames: ClassVar[list[str]] = ["*.tn"]
    mimetypes: ClassVar[list[str]] = ["text/x-tn"]

    tokens: ClassVar[dict[str, Any]] = {
        "root": [
            (r"\s+", token.Whitespace),
            (r"#.*", token.Comment.Single),
            (
                rf"(node)(\s+)({WORD})",
                bygroups(token.Keyword, token.Whitespace, token.Name.Function),
            ),
            # These words are not reserved, so what is around them tells a keyword from a name.
            (
                rf"(network|array)([^\S\n]+)(?!(?:and|or|if){_WORD_END})({WORD})(?=\s*[(\[])",
                bygroups(token.Keyword, token.Whitespace, token.Name.Function),
            ),
            (r"(\})(\s*)(else)\b", bygroups(token.Punctuation, token.Whitespace, token.Keyword)),
            (r"(?<=[\w)\]] )(?<!let )(?<!in )step(?= -?[\w(])", token.Keyword),
            (rf"(?:{'|'.join(FORMATS)})(?=\()", token.Name.Builtin),
            (words(KEYWORDS, suffix=_WORD_END), token.Keyword),
            (words((*FUNCTIONS, *LAWS, *BUILT_INS), suffix=_WORD_END), token.Name.Builtin),
            (WORD, token.Name),
            (r"(\d+(\.(?!\.)\d*)?|\.\d+)([eE][-+]?\d+)?[jJ]?", token.Number),
            (r"\.\.|\*\*|//|[<>=!]=|[-+*/%^<>=~]", token.Operator),
            (r"[()\[\]{},:;]", token.Punctuation),
        ]
    }
