"""The server runs as its own process, and a real client talks to it."""

import asyncio
import sys

import pytest
from lsprotocol import types
from pygls.lsp.client import LanguageClient

URI = "file:///train.tn"
DOCUMENT = types.TextDocumentIdentifier(URI)
SPEC = """\
dim d = 7; rank R[1..2] = [2, 3]\r
leg 𝑖[1..3] : d\r
for n in 1..2 { edge r[n] : R[n] }\r
for n in 1..3 { node G[n](r[n-1] if n > 1, 𝑖[n], r[n] if n < 3) }\r
"""


class Editor:
    def __init__(self, loop):
        self.wait = lambda awaitable: loop.run_until_complete(asyncio.wait_for(awaitable, 60))
        self.client = LanguageClient("editor", "1")
        self.published = asyncio.Queue()
        self.version = 0
        feature = self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        feature(lambda params: self.published.put_nowait(params.diagnostics))

    def ask(self, method, params):
        async def request():
            return await getattr(self.client, f"{method}_async")(params)

        return self.wait(request())

    def tell(self, method, params):
        """Send a notification about the document, and return the diagnostics that follow."""

        async def notify():
            getattr(self.client, f"text_document_did_{method}")(params)
            return list(await self.published.get())

        return self.wait(notify())

    def type(self, text):
        self.version += 1
        document = types.VersionedTextDocumentIdentifier(uri=URI, version=self.version)
        change = types.TextDocumentContentChangeWholeDocument(text)
        return self.tell("change", types.DidChangeTextDocumentParams(document, [change]))

    def format(self):
        options = types.FormattingOptions(tab_size=2, insert_spaces=True)
        params = types.DocumentFormattingParams(DOCUMENT, options)
        return list(self.ask("text_document_formatting", params))


@pytest.fixture(scope="module")
def editor():
    loop = asyncio.new_event_loop()
    editor = Editor(loop)
    editor.wait(editor.client.start_io(sys.executable, "-m", "tnlang", "lsp"))
    editor.ask("initialize", types.InitializeParams(types.ClientCapabilities()))
    opened = types.DidOpenTextDocumentParams(types.TextDocumentItem(URI, "tn", 0, "node A(i)"))
    assert len(editor.tell("open", opened)) == 1
    yield editor
    assert editor.tell("close", types.DidCloseTextDocumentParams(DOCUMENT)) == []
    editor.ask("shutdown", None)

    async def leave():
        editor.client.exit(None)
        await editor.client.stop()

    editor.wait(leave())
    loop.close()


def corners(span):
    return span.start.line, span.start.character, span.end.line, span.end.character


def test_errors_come_and_go_as_you_type(editor):
    (error,) = editor.type(SPEC.replace("n < 3", "n < 4"))
    assert "'r[3]' is not declared" in error.message
    assert corners(error.range) == (3, 50, 3, 54)  # the italic letter takes two UTF-16 units
    assert corners(error.related_information[0].location.range) == (2, 21, 2, 25)
    (error,) = editor.type("\ufeffleg i 2")
    assert corners(error.range) == (0, 7, 0, 8)
    (error,) = editor.type("")
    assert "at least one node" in error.message
    assert editor.type(SPEC) == []


def test_formatting(editor):
    editor.type("leg i:2\nnode A( i )")
    (edit,) = editor.format()
    assert (corners(edit.range), edit.new_text) == ((0, 0, 1, 11), "leg i : 2\nnode A(i)\n")
    for text in (edit.new_text, "leg i"):
        editor.type(text)
        assert editor.format() == []


def test_hover_and_definition(editor):
    editor.type(SPEC)
    hover = editor.ask("text_document_hover", types.HoverParams(DOCUMENT, types.Position(3, 21)))
    assert "node G[2](r[1], 𝑖[2], r[2])  # shape (2, 7, 3)" in hover.contents.value
    place = types.DefinitionParams(DOCUMENT, types.Position(3, 50))
    assert corners(editor.ask("text_document_definition", place).range) == (2, 21, 2, 25)
    nowhere = types.Position(4, 0)
    assert editor.ask("text_document_hover", types.HoverParams(DOCUMENT, nowhere)) is None


def test_completion(editor):
    editor.type("network Pair(size) {\n  leg i : si")
    place = types.CompletionParams(DOCUMENT, types.Position(1, 12))
    assert [item.label for item in editor.ask("text_document_completion", place)][:2] == [
        "size",
        "i",
    ]
