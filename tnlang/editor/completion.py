"""The words to offer at a place in a spec, found without parsing: the text is half typed."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

from tnlang.editor.symbols import format_description
from tnlang.ir.names import (
    BUILT_INS,
    FORMATS,
    FUNCTIONS,
    KEYWORDS,
    LAWS,
    STATEMENT_WORDS,
    WORD,
)

_TOKEN = re.compile(
    rf"#[^\r\n]*|\d[\w.]*?(?=\.\.|[^\w.]|\Z)|(?P<brace>[{{}}])"
    rf"|(?P<head>network\s+(?P<network>{WORD})\s*\((?P<parameters>[^{{}}#]*)\))(?=\s*\{{)"
    rf"|(?P<word>{WORD})"
)


class Completion(NamedTuple):
    word: str
    kind: Literal["Class", "Variable", "Function", "Keyword"]  # as the protocol calls them
    detail: str = ""


def completions(text: str, offset: int) -> list[Completion]:
    """The names written earlier in this namespace, the networks in sight, and the language's words.

    >>> [word for word, *_ in completions("let a = 1; network F(N) { leg i : ", 34)][:3]
    ['N', 'i', 'F']
    """
    outside: dict[str, str] = {}
    names, depth = outside, 0
    networks = {}
    for token in _TOKEN.finditer(text, 0, offset):
        if token["head"]:
            networks[token["network"]] = head = " ".join(token["head"].split())
            names, depth = dict.fromkeys(re.findall(WORD, token["parameters"]), head), 0
        elif token["brace"]:
            depth += 1 if token["brace"] == "{" else -1
            names = names if depth > 0 else outside
        elif token["word"] and token.end() < offset:  # but not the word that is being typed
            names.setdefault(token["word"], "")
        elif token[0][0] == "#" and token.end() == offset:
            return []
    known = [
        *[Completion(name, "Class", head) for name, head in networks.items()],
        *[Completion(name, "Class", format_description(name).split("\n")[0]) for name in FORMATS],
        *[Completion(name, "Function") for name in (*FUNCTIONS, *LAWS, *BUILT_INS)],
        *[Completion(word, "Keyword") for word in (*STATEMENT_WORDS, *KEYWORDS, "else", "step")],
    ]
    by_word: dict[str, Completion] = {}
    for completion in known:
        by_word.setdefault(completion.word, completion)
    own = [(name, head) for name, head in names.items() if head or name not in by_word]
    return [*[Completion(name, "Variable", head) for name, head in own], *by_word.values()]
