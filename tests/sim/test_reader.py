"""The reader of LLVM's text, on a few lines at a time."""

import pytest

from lt_harness.sim import ir
from lt_harness.sim.cuda.debug_info import DebugInfo
from lt_harness.sim.cuda.llvm_module import Module
from lt_harness.sim.cuda.reader import read_function
from lt_harness.sim.ir import Address, Operation, Overflow, Predicate
from lt_harness.sim.translate import translate

METADATA = """
!0 = distinct !DISubprogram(name: "k", file: !1, type: !2)
!1 = !DIFile(filename: "k.cu", directory: "/user")
!2 = !DISubroutineType(types: !3)
!3 = !{null, !4, !5}
!4 = !DIDerivedType(tag: DW_TAG_pointer_type, baseType: !5, size: 64)
!5 = !DIBasicType(name: "int", size: 32, encoding: DW_ATE_signed)
!6 = !DILocation(line: 7, column: 3, scope: !0)
!7 = !DILocalVariable(name: "row", scope: !0, file: !1, line: 6, type: !5)
"""


def read(*lines, before=""):
    body = "".join(f"{line}\n" if line.endswith(":") else f"  {line}\n" for line in lines)
    text = f"{before}\ndefine ptx_kernel void @k(ptr noundef %p, i32 %n) !dbg !0 {{\nentry:\n{body}  ret void\n}}\n"
    text += METADATA
    return read_function(Module(text, DebugInfo(text, [], {})), "@k")


@pytest.mark.parametrize(
    ("text", "op", "signed", "overflow"),
    [
        ("add nsw i32 %n, 1", Operation.ADD, True, Overflow.UNDEFINED),
        ("add i32 %n, 1", Operation.ADD, False, Overflow.WRAPS),
        ("ashr i32 %n, 1", Operation.SHIFT_RIGHT, True, Overflow.WRAPS),
        ("lshr exact i32 %n, 1", Operation.SHIFT_RIGHT, False, Overflow.WRAPS),
        ("sext i32 %n to i64", Operation.EXTEND, True, Overflow.WRAPS),
        ("zext nneg i32 %n to i64", Operation.EXTEND, False, Overflow.WRAPS),
        ("icmp slt i32 %n, 1", Operation.COMPARE, True, Overflow.WRAPS),
        ("icmp samesign ult i32 %n, 1", Operation.COMPARE, False, Overflow.WRAPS),
        ("call i32 @llvm.smin.i32(i32 %n, i32 1)", Operation.MINIMUM, True, Overflow.WRAPS),
        ("tail call i32 @llvm.umax.i32(i32 %n, i32 1)", Operation.MAXIMUM, False, Overflow.WRAPS),
    ],
)
def test_signedness_is_explicit(text, op, signed, overflow):
    instruction = read(f"%r = {text}").definition("%r")
    assert (instruction.op, instruction.signed, instruction.overflow) == (op, signed, overflow)


def test_constants_are_sign_extended_bits():
    function = read("%a = and i32 %n, 4294967295", "%b = fcmp uge float -2.000000e+00, 0x3FF0000000000000")
    assert function.definition("%a").operands == ["%n", -1]
    comparison = function.definition("%b")
    assert comparison.operands == [0xC0000000 - 2**32, 0x3F800000]
    assert comparison.predicate == Predicate.AT_LEAST | Predicate.UNORDERED


def test_an_element_path_becomes_one_offset_for_each_index_and_one_for_its_constants():
    function = read(
        "%q = getelementptr inbounds %struct.Row, ptr %p, i32 %n, i32 1, i32 2",
        "store volatile i64 0, ptr %q, align 8",
        before="%struct.Row = type { i8, [3 x i64] }",
    )
    row, member, store, _ = function.instructions
    assert (row.operands, row.stride) == (["%p", "%n"], 32)
    assert (member.operands, member.stride) == ([row.result, 24], 1)
    assert (store.operands, store.volatile, store.atomic) == ([member.result, 0], True, False)


def test_an_aggregate_is_taken_apart():
    function = read(
        "%pair = load { i32, float }, ptr %p, align 16",
        "%second = extractvalue { i32, float } %pair, 1",
        "%bits = bitcast float %second to i32",
        "%r = add i32 %bits, 1",
    )
    loads = [instruction for instruction in function.instructions if instruction.op is Operation.LOAD]
    assert [(load.type, load.alignments) for load in loads] == [(ir.INT32, (16,)), (ir.FLOAT32, (4,))]
    assert function.definition("%r").operands == [loads[1].result, 1]


def test_debug_records_give_places_and_variables():
    function = read("%r = mul i32 %n, %n, !dbg !6", "#dbg_value(i32 %r, !7, !DIExpression(), !6)")
    product, assignment, _ = function.instructions
    assert (product.place.file, product.place.line, product.place.column) == ("/user/k.cu", 7, 3)
    assert (assignment.op, assignment.variable) == (Operation.ASSIGN, function.variables["%r"])
    assert (assignment.variable.name, assignment.variable.type_name, assignment.variable.signed) == ("row", "int", True)
    assert [str(parameter.field.type) for parameter in function.inputs] == ["a pointer to int32", "int32"]


def test_only_the_globals_that_the_kernel_can_reach_are_read():
    function = read(
        "%r = load ptr, ptr @start, align 8",
        before="@table = global [2 x i16] [i16 1, i16 -1]\n@unused = global i32 0\n"
        "@start = global ptr getelementptr (i8, ptr @table, i64 2)",
    )
    assert set(function.globals) == {"@start", "@table"}
    assert function.globals["@start"].pointers == ((0, Address("@table", 2)),)
    assert function.globals["@table"].contents == b"\x01\x00\xff\xff"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('call i32 asm "tex.1d.s32 $0, 1;", "=r"()', "the PTX instruction tex.1d.s32"),
        ("call i32 @elsewhere(i32 %n)", "the call of elsewhere"),
        ("add <2 x i32> zeroinitializer, zeroinitializer", "add on a vector"),
        ("sext i32 %n to i96", "integers of this width"),
        ("load i32, ptr @other, align 4", "the variable other, which is defined in another file"),
    ],
)
def test_what_sim_lacks_is_named_with_its_line_unless_it_cannot_be_reached(text, named):
    line, declaration = f"%r = {text}, !dbg !6", "@other = external global i32"
    (site,) = (site for site in translate(read(line, before=declaration)).sites if site.unsupported)
    assert named in site.unsupported and site.place.line == 7
    assert list(read("br label %end", "dead:", line, "br label %end", "end:", before=declaration).blocks) == [
        "%entry",
        "%end",
    ]
