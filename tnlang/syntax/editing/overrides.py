"""Writing the caller's values into a spec's text."""

from __future__ import annotations

import cmath
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from numbers import Complex, Integral
from typing import Any

from tnlang.errors import Problem, Span, SpecError, suggestion
from tnlang.ir.expressions import MAX_INTEGER_BITS
from tnlang.ir.names import family_of
from tnlang.ir.printer import expression_text, value_text
from tnlang.syntax import tree
from tnlang.syntax.arithmetic import flatten
from tnlang.syntax.checking import read_spec
from tnlang.syntax.editing.edits import Edit, edited, set_value
from tnlang.syntax.limits import MAX_NESTING, Fault, SpecLimitError
from tnlang.syntax.parser import read_statements

_LET = "let x = "  # makes a statement of an expression, so that it can be parsed


def with_overrides(text: str, overrides: Mapping[str, Any], path: str | None) -> str:
    """The text with other values for some of its top-level `let`, `dim` and `rank` names."""
    statements = read_statements(text, path)
    bindings = _top_level_bindings(statements)
    edits: dict[Span, Edit] = {}
    by_member: dict[str, str] = {}
    for key, value in overrides.items():
        name = _declared_name(key, bindings, statements, text, path)
        written = _override_text(name, value, path)
        if name in bindings and (len(bindings[name]) == 1 or not written.startswith("[")):
            edits |= {binding.span: set_value(binding, written) for binding in bindings[name]}
        else:
            by_member[name] = written
    text = edited(text, edits.values())
    # Which members a declaration holds can depend on the values just written.
    return edited(text, _member_edits(text, by_member, path)) if by_member else text


def _top_level_bindings(statements: Sequence[tree.Statement]) -> dict[str, list[tree.Binding]]:
    """The declarations of each family. A plain name hides a family that is called the same."""
    plain, families = {}, defaultdict(list)
    for statement in statements:
        for binding in statement.bindings if isinstance(statement, tree.Definition) else ():
            family = family_of(binding.pattern.name)
            if binding.pattern.is_member:
                families[family].append(binding)
            else:
                plain[family] = [binding]
    return {**families, **plain}


def _declared_name(
    key: str,
    bindings: Mapping[str, list[tree.Binding]],
    statements: Sequence[tree.Statement],
    text: str,
    path: str | None,
) -> str:
    name = unicodedata.normalize("NFC", key.replace(" ", ""))
    family = family_of(name)
    top_level = {binding.pattern.span for binding in bindings.get(family, ())}
    others = [
        pattern
        for statement in tree.walk(statements)
        for pattern in tree.declared_by(statement)
        if family_of(pattern.name) == family and pattern.span not in top_level
    ]
    # To set a family, all of it must be within reach.
    if top_level and (not others or name != family or not bindings[family][0].pattern.is_member):
        return name
    if others:
        message = f"cannot set '{key}': it is not a top-level let, dim or rank"
        raise SpecError([Problem(message, others[0].span)], text, path)
    # Python itself folds the names of keyword arguments: ϕ arrives as φ.
    for declared in bindings:
        if unicodedata.normalize("NFKC", declared) == name:
            return declared
    hint = suggestion(family, bindings) or f"; it has {', '.join(list(bindings)[:20]) or 'none'}"
    raise SpecError(f"cannot set '{key}': the spec has no such let, dim or rank{hint}", text, path)


def _override_text(name: str, value: Any, path: str | None, depth: int = 0) -> str:
    value = value.tolist() if hasattr(value, "tolist") else value
    if depth > MAX_NESTING:
        raise SpecLimitError(f"cannot set '{name}': nesting is limited to {MAX_NESTING} deep")
    if isinstance(value, str):
        code = _expression(name, value, path)
        return (_LET + value)[code.span.start : code.span.end]
    if isinstance(value, list | tuple | range):
        return f"[{', '.join(_override_text(name, item, path, depth + 1) for item in value)}]"
    if isinstance(value, Integral):
        if int(value).bit_length() > MAX_INTEGER_BITS:
            message = f"cannot set '{name}': integers are limited to {MAX_INTEGER_BITS:,} bits"
            raise SpecLimitError(message, path=path)
    elif not (isinstance(value, Complex) and cmath.isfinite(value)):
        message = f"cannot set '{name}' to {value!r}: give a finite number or a list of them"
        raise SpecError(message, path=path)
    return expression_text(value)


def _expression(name: str, written: str, path: str | None) -> tree.Code:
    """Parse a text that must hold one expression and nothing more."""
    reason = "give one value, or a list in brackets"
    try:
        match read_statements(_LET + written):
            case [tree.Definition(bindings=[tree.Binding(value=tree.Code() as code)])]:
                return code
    except SpecError as error:
        reason = reason if "," in written and "[" not in written else error.problems[0].message
    raise SpecError(f"cannot set '{name}' to {written!r}: {reason}", path=path)


def _member_edits(text: str, overrides: Mapping[str, str], path: str | None) -> Iterator[Edit]:
    """Set single members, and families that are declared in several pieces."""
    spec = read_spec(text, path)
    statements, expansion = spec.statements, spec.expansion
    if expansion.scope.problems:
        raise SpecError(list(expansion.scope.problems.values()), text, path)
    scope, evaluator = expansion.scope, expansion.evaluator
    members = expansion.names_by_span()
    bindings = _top_level_bindings(statements)
    new: dict[str, Any] = {}
    for name, written in overrides.items():
        family = [m for b in bindings[family_of(name)] for m in members[b.pattern.span]]
        if name in family:
            new[name] = written
        elif name not in bindings:
            raise SpecError(f"cannot set '{name}': the family has no such member", path=path)
        else:
            code = _expression(name, written, path)
            try:
                values = flatten([evaluator.value(code)], code.span, evaluator.work)[0]
            except Fault as fault:
                raise SpecError(f"cannot set '{name}': {fault.problem.message}") from None
            if len(values) != len(family):
                counts = f"it has {len(family)} members, but the list has {len(values)} values"
                raise SpecError(f"cannot set '{name}': {counts}", path=path)
            new = dict(zip(family, values, strict=True)) | new
    current: dict[str, Any] = scope.values | {s.name: s.value for s in expansion.sizes} | new
    for binding in (binding for family in bindings.values() for binding in family):
        names = members[binding.pattern.span]
        if not new.keys().isdisjoint(names):
            values = [current[name] for name in names]
            if None in values:
                message = f"cannot set only some members of '{binding.pattern.name}': it is open"
                raise SpecError([Problem(message, binding.span)], text, path)
            yield set_value(binding, value_text(values if names[1:] else values[0]))
