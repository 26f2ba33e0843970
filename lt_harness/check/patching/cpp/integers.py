"""Finds the operation or conversion of C++ source that a wrong integer came from, and has it widened."""

from collections.abc import Sequence

from lt_harness.check.patching.cpp.names import NARROW, Names, declarations_in
from lt_harness.check.patching.cpp.syntax import ASSIGNMENTS, CppFile, Expression, Node
from lt_harness.check.patching.cpp.widening import GROWING, CppApproach, Widening, cast_type
from lt_harness.check.patching.edits import Candidate, Change, Flaw, NoSafeEdit
from lt_harness.verdicts.kinds import FindingKind

_STEPS = ("++", "--")


def integer_candidates(names: Names, file: CppFile, flaws: Sequence[Flaw]) -> list[Candidate]:
    return [_candidate(names, file, flaws, approach) for approach in CppApproach]


def _candidate(names: Names, file: CppFile, flaws: Sequence[Flaw], approach: CppApproach) -> Candidate:
    candidate, widening = Candidate(approach, []), Widening(names, approach)
    for flaw in sorted(flaws, key=lambda flaw: (flaw.place.line, flaw.place.column)):
        count = len(widening.edits)
        try:
            alone = Widening(names, approach)  # shows whether there is any edit, without spoiling the others
            _widen(alone, names, file, flaw)
            if not alone.edits:
                raise NoSafeEdit("the narrow type is not one that the project declares, or is a template's parameter")
            _widen(widening, names, file, flaw)
        except NoSafeEdit as reason:
            candidate.left[flaw] = str(reason)
            continue
        if edits := widening.edits[count:]:
            source = names.texts.read(edits[0].file)
            candidate.changes.append(Change(source.place(edits[0].start), widening.summaries[edits[0]], edits, [flaw]))
        else:
            sharing = [each for each in candidate.changes if not set(each.edits).isdisjoint(alone.edits)]
            (sharing or candidate.changes)[0].flaws.append(flaw)
    return candidate


def _widen(widening: Widening, names: Names, file: CppFile, flaw: Flaw) -> None:
    node = file.node_at(file.source.offset_of(flaw.place))
    if node is None:
        return
    expression = file.expression_of(node)
    if (
        node.is_name
        and node.text.isupper()
        and node.beside(1).text == "("
        and _widen_loop_macro(widening, names, file, node)
    ):
        return
    if flaw.kind in (FindingKind.NARROWING, FindingKind.ARGUMENT):
        _widen_receiver(widening, file, node, flaw.place.line)
    elif expression and (node.text in _STEPS or node.text in ASSIGNMENTS):
        widening.widen_operand(file, expression.sides[0] if expression.sides else expression)
    elif expression and expression.symbol in GROWING:
        widening.widen_operation(file, expression)
    else:  # the column is that of a macro or of a library's function
        operators = [each for each in _on_line(file, flaw.place.line) if each.text == "*" and each.start >= node.start]
        for product in [each for each in map(file.expression_of, operators) if each and each.symbol][:1]:
            widening.widen_operation(file, product)


def _widen_receiver(widening: Widening, file: CppFile, node: Node, line: int) -> None:
    count = len(widening.edits)
    expression = file.expression_of(node)
    if expression and (cast := cast_type(expression)) and NARROW.fullmatch(file.quote(cast)):
        widening.widen_type(file, cast, "keep 64 bits in the cast")
    elif expression and expression.symbol in ASSIGNMENTS:
        expression = expression.sides[1]
    if expression:
        converted = _converted(expression)
        if converted.symbol in GROWING:  # an unsigned product that is read as signed would wrap next
            widening.widen_operation(file, converted)
        widening.follow(file, converted, is_large=True)
    if len(widening.edits) > count:
        return
    on_line = _on_line(file, line)
    for declared in declarations_in(file):
        if declared.name in on_line and declared.name.start >= node.start - len(declared.type_name) - 1:
            widening.widen_variable(declared, is_large=True)
            if len(widening.edits) > count:
                return


def _converted(expression: Expression) -> Expression:
    """A conversion is placed somewhere within the value that it converts."""
    while expression.parent and expression.parent.symbol not in ASSIGNMENTS:
        expression = expression.parent
    return expression


def _on_line(file: CppFile, line: int) -> list[Node]:
    start, end = file.source.offset(line, 0), file.source.offset(line + 1, 0)
    return [each for each in file.nodes if start <= each.start < end]


def _widen_loop_macro(widening: Widening, names: Names, file: CppFile, macro: Node) -> bool:
    """Widens the counter of a macro that stands for the head of a loop. Returns False if this is no such macro."""
    for other in names.files_with(macro.text, file):
        for name in other.nodes:
            if name.text == macro.text and name.beside(-1).text == "define" and name.beside(2).text == "for":
                counter = next((each for each in declarations_in(other) if each.name.group is name.beside(3)), None)
                first = counter and other.whole(counter.initial_value)
                if not counter or not first or not NARROW.fullmatch(counter.type_name):
                    return False
                widening.widen_type(other, counter.type_nodes, f"widen the counter of `{macro.text}` to 64 bits")
                widening.widen_operation(other, first)
                index = macro.beside(1).inner[0].text
                uses = [each for each in macro.beside(2).within() if each.text == index]
                for use in filter(None, map(file.expression_of, uses)):
                    widening.follow(file, use, is_large=True)
                return True
    return False
