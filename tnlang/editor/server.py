"""The language server: errors as you type, formatting, hover, definitions and completion."""

from __future__ import annotations

import re
from bisect import bisect_right
from itertools import accumulate

from tnlang.editor.completion import completions
from tnlang.editor.symbols import Symbol, analyse, symbol_at
from tnlang.errors import Problem, Span, SpecError
from tnlang.extras import needs_extra
from tnlang.syntax import format_source
from tnlang.syntax.checking import checked_network
from tnlang.syntax.editing.edits import split_mark

with needs_extra("lsp"):
    from lsprotocol import types
    from pygls.lsp.server import LanguageServer


class _Document:
    """An open spec, and the way between offsets in its text and the client's positions."""

    def __init__(self, server: LanguageServer, uri: str) -> None:
        document = server.workspace.get_text_document(uri)
        self.uri, self.source, self._codec = uri, document.source, document.position_codec
        self._mark, self.text = split_mark(self.source)
        self._lines = re.split(r"(?<=\n)|(?<=\r)(?!\n)", self.source)
        self._starts = list(accumulate(map(len, self._lines[:-1]), initial=-len(self._mark)))

    def position(self, offset: int) -> types.Position:
        line = bisect_right(self._starts, offset) - 1
        at = types.Position(line, offset - self._starts[line])
        return self._codec.position_to_client_units(self._lines, at)

    def location(self, span: Span | None) -> types.Location:
        start, end = (span.start, span.end) if span else (0, 0)
        return types.Location(self.uri, types.Range(self.position(start), self.position(end)))

    def offset(self, position: types.Position) -> int:
        at = self._codec.position_from_client_units(self._lines, position)
        return max(0, self._starts[at.line] + at.character)

    def symbol(self, position: types.Position) -> Symbol | None:
        return symbol_at(self.text, self.offset(position))

    def diagnostic(self, problem: Problem) -> types.Diagnostic:
        return types.Diagnostic(
            range=self.location(problem.span).range,
            message=problem.message,
            severity=types.DiagnosticSeverity.Error,
            source="tnlang",
            related_information=[
                types.DiagnosticRelatedInformation(self.location(span), note)
                for note, span in problem.notes
            ],
        )


def _check(
    ls: LanguageServer, params: types.DidOpenTextDocumentParams | types.DidChangeTextDocumentParams
) -> None:
    document = _Document(ls, params.text_document.uri)
    diagnostics = []
    try:
        checked_network(analyse(document.text))
    except SpecError as error:
        diagnostics = [document.diagnostic(problem) for problem in error.problems]
    ls.text_document_publish_diagnostics(
        types.PublishDiagnosticsParams(document.uri, diagnostics, params.text_document.version)
    )


def _forget(ls: LanguageServer, params: types.DidCloseTextDocumentParams) -> None:
    ls.text_document_publish_diagnostics(
        types.PublishDiagnosticsParams(params.text_document.uri, [])
    )


def _format(ls: LanguageServer, params: types.DocumentFormattingParams) -> list[types.TextEdit]:
    document = _Document(ls, params.text_document.uri)
    try:
        formatted = format_source(document.source)
    except SpecError:
        return []  # the diagnostics already say why
    whole = types.Range(types.Position(0, 0), document.position(len(document.text)))
    return [] if formatted == document.source else [types.TextEdit(whole, formatted)]


def _hover(ls: LanguageServer, params: types.HoverParams) -> types.Hover | None:
    symbol = _Document(ls, params.text_document.uri).symbol(params.position)
    if symbol is None:
        return None
    block = f"```tn\n{symbol.description}\n```"
    return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, block))


def _definition(ls: LanguageServer, params: types.DefinitionParams) -> types.Location | None:
    document = _Document(ls, params.text_document.uri)
    symbol = document.symbol(params.position)
    return document.location(symbol.declaration) if symbol and symbol.declaration else None


def _complete(ls: LanguageServer, params: types.CompletionParams) -> list[types.CompletionItem]:
    document = _Document(ls, params.text_document.uri)
    return [
        types.CompletionItem(word, kind=types.CompletionItemKind[kind], detail=detail or None)
        for word, kind, detail in completions(document.text, document.offset(params.position))
    ]


def serve() -> None:
    """Talk to an editor over standard input and output, until it says to exit."""
    server = LanguageServer("tnlang", "", text_document_sync_kind=types.TextDocumentSyncKind.Full)
    server.feature(types.TEXT_DOCUMENT_DID_OPEN)(_check)
    server.feature(types.TEXT_DOCUMENT_DID_CHANGE)(_check)
    server.feature(types.TEXT_DOCUMENT_DID_CLOSE)(_forget)
    server.feature(types.TEXT_DOCUMENT_FORMATTING)(_format)
    server.feature(types.TEXT_DOCUMENT_HOVER)(_hover)
    server.feature(types.TEXT_DOCUMENT_DEFINITION)(_definition)
    server.feature(types.TEXT_DOCUMENT_COMPLETION)(_complete)
    server.start_io()
