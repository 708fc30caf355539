//! What the graph knows of each opcode. An opcode that is not listed makes each result depend on all that it reads.

use std::sync::OnceLock;

use consan_isa::Op;

use super::value::{Crossing, Operator, Relation};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Semantics {
    Copy,
    /// Each word of the result from those of the sources, which may be inverted first: `[first, second, result]`.
    Logic(Operator, [bool; 3]),
    /// The same with EXEC as its second source and its result. The instruction's result is the old EXEC.
    SaveExec(Operator, [bool; 3]),
    Binary(Operator),
    /// With its sources the other way round.
    Reversed(Operator),
    /// The second operator takes the first one's result and the third source.
    Chained(Operator, Operator),
    /// A sum or difference with a carry out, and perhaps one in.
    WithCarry {
        operator: Operator,
        has_carry_in: bool,
        is_reversed: bool,
    },
    /// On 64 bits.
    WideShift {
        operator: Operator,
        is_reversed: bool,
    },
    WideAdd,
    WideShiftAdd,
    WideMultiplyAdd,
    Compare {
        relation: Relation,
        is_negated: bool,
        is_reversed: bool,
    },
    /// By a mask, or by SCC.
    Select,
    BitField {
        is_signed: bool,
    },
    /// The offset and the width are in one source.
    PackedBitField {
        is_signed: bool,
    },
    BitInsert,
    /// This many bytes from this one on.
    Extract {
        first: u8,
        count: u8,
        is_signed: bool,
    },
    /// Converts this byte.
    ConvertByte(u8),
    /// Whether the high half of each source is taken. A vector instruction says so itself.
    Pack([bool; 2]),
    Permute,
    /// Shifts two words right, by a count in units of this many bits.
    Align(u32),
    /// Each word of the result is a word of one source.
    PackedMove,
    /// Each word of the result comes from a word of each source.
    PackedFloats,
    Swap,
    ReadLane,
    WriteLane,
    Crossing(Crossing),
    /// `ds_bpermute_b32`, whose address tells what kind of crossing it is.
    Shuffle,
    Whole(Operator),
}

/// An opcode's semantics, and whether its sources and its result have 16 bits.
#[derive(Clone, Copy)]
pub struct Description {
    pub semantics: Semantics,
    pub reads_halves: bool,
    pub writes_half: bool,
}

pub fn describe(op: Op) -> Description {
    static ALL: [OnceLock<Description>; Op::ALL.len()] = [const { OnceLock::new() }; _];
    *ALL[op as usize].get_or_init(|| {
        let name = op.name();
        let is_type =
            |part: &&str| part.len() > 1 && part.starts_with(['b', 'f', 'i', 'u']) && part.ends_with(char::is_numeric);
        let types: Vec<_> = name.split('_').filter(is_type).collect();
        let is_plain_vector =
            name.starts_with("v_") && !["_pk", "mix", "_dot", "mma", "swap"].iter().any(|part| name.contains(part));
        let semantics = listed(op).or_else(|| comparison(name)).unwrap_or_else(|| unlisted(name));
        let is_half = matches!(types[..], [only] if only.ends_with("16")) && is_plain_vector;
        Description {
            semantics,
            reads_halves: is_half || matches!(op, Op::VCvtF32F16 | Op::VPackB32F16),
            writes_half: is_half && !matches!(semantics, Semantics::Compare { .. }) && !name.starts_with("v_s_"),
        }
    })
}

fn listed(op: Op) -> Option<Semantics> {
    use Op::*;
    use Operator::*;
    use Semantics::*;

    const PLAIN: [bool; 3] = [false; 3];
    const FIRST: [bool; 3] = [true, false, false];
    const SECOND: [bool; 3] = [false, true, false];
    const RESULT: [bool; 3] = [false, false, true];
    let carry = |operator, has_carry_in, is_reversed| WithCarry { operator, has_carry_in, is_reversed };
    Some(match op {
        SMovB32 | SMovB64 | SMovkI32 | VMovB32 | VMovB64 | VMovB16 => Copy,
        VAccvgprMovB32 | VAccvgprReadB32 | VAccvgprWriteB32 => Copy,
        SAndB32 | SAndB64 | VAndB32 | VAndB16 => Logic(And, PLAIN),
        SOrB32 | SOrB64 | VOrB32 | VOrB16 => Logic(Or, PLAIN),
        SXorB32 | SXorB64 | VXorB32 | VXorB16 => Logic(Xor, PLAIN),
        SAndn2B32 | SAndn2B64 => Logic(And, SECOND),
        SOrn2B32 | SOrn2B64 => Logic(Or, SECOND),
        SNandB32 | SNandB64 => Logic(And, RESULT),
        SNorB32 | SNorB64 => Logic(Or, RESULT),
        SXnorB32 | SXnorB64 | VXnorB32 => Logic(Xor, RESULT),
        // The missing second source reads as zero.
        SNotB32 | SNotB64 | VNotB32 | VNotB16 => Logic(Or, RESULT),
        SAndSaveexecB32 | SAndSaveexecB64 => SaveExec(And, PLAIN),
        SOrSaveexecB32 | SOrSaveexecB64 => SaveExec(Or, PLAIN),
        SXorSaveexecB32 | SXorSaveexecB64 => SaveExec(Xor, PLAIN),
        SAndn1SaveexecB32 | SAndn1SaveexecB64 => SaveExec(And, FIRST),
        SAndn2SaveexecB32 | SAndn2SaveexecB64 => SaveExec(And, SECOND),
        SAddI32 | SAddkI32 | VAddU32 | VAddU16 | VAddI32 | VAddI16 => Binary(Add),
        SSubI32 | VSubU32 | VSubU16 | VSubI32 | VSubI16 => Binary(Sub),
        VSubrevU32 | VSubrevU16 => Reversed(Sub),
        SMulI32 | SMulkI32 | VMulLoU32 | VMulLoU16 | VMulU32U24 | VMulI32I24 => Binary(Mul),
        SLshlB32 => Binary(ShiftLeft),
        SLshrB32 => Binary(ShiftRight),
        SAshrI32 => Binary(ShiftRightSigned),
        VLshlrevB32 | VLshlrevB16 => Reversed(ShiftLeft),
        VLshrrevB32 | VLshrrevB16 => Reversed(ShiftRight),
        VAshrrevI32 => Reversed(ShiftRightSigned),
        VAdd3U32 => Chained(Add, Add),
        VLshlAddU32 => Chained(ShiftLeft, Add),
        VAddLshlU32 => Chained(Add, ShiftLeft),
        VLshlOrB32 => Chained(ShiftLeft, Or),
        VAndOrB32 => Chained(And, Or),
        VOr3B32 => Chained(Or, Or),
        VXor3B32 => Chained(Xor, Xor),
        VXadU32 => Chained(Xor, Add),
        VMadU32U24 | VMadI32I24 | VMadU16 | VMadLegacyU16 => Chained(Mul, Add),
        SAddU32 | VAddCoU32 => carry(Add, false, false),
        SAddcU32 | VAddcCoU32 => carry(Add, true, false),
        SSubU32 | VSubCoU32 => carry(Sub, false, false),
        SSubbU32 | VSubbCoU32 => carry(Sub, true, false),
        VSubrevCoU32 => carry(Sub, false, true),
        VSubbrevCoU32 => carry(Sub, true, true),
        SLshlB64 => WideShift { operator: ShiftLeft, is_reversed: false },
        SLshrB64 => WideShift { operator: ShiftRight, is_reversed: false },
        VLshlrevB64 => WideShift { operator: ShiftLeft, is_reversed: true },
        VLshrrevB64 => WideShift { operator: ShiftRight, is_reversed: true },
        SAddNcU64 => WideAdd,
        VLshlAddU64 => WideShiftAdd,
        VMadU64U32 | VMadI64I32 => WideMultiplyAdd,
        SCselectB32 | SCselectB64 | VCndmaskB32 | VCndmaskB16 => Select,
        VBfeU32 => BitField { is_signed: false },
        VBfeI32 => BitField { is_signed: true },
        SBfeU32 => PackedBitField { is_signed: false },
        SBfeI32 => PackedBitField { is_signed: true },
        VBfiB32 => BitInsert,
        SSextI32I8 => Extract { first: 0, count: 1, is_signed: true },
        SSextI32I16 => Extract { first: 0, count: 2, is_signed: true },
        VCvtF32Ubyte0 => ConvertByte(0),
        VCvtF32Ubyte1 => ConvertByte(1),
        VCvtF32Ubyte2 => ConvertByte(2),
        VCvtF32Ubyte3 => ConvertByte(3),
        SPackLlB32B16 | VPackB32F16 => Pack([false, false]),
        SPackLhB32B16 => Pack([false, true]),
        SPackHlB32B16 => Pack([true, false]),
        SPackHhB32B16 => Pack([true, true]),
        VPermB32 => Permute,
        VAlignbitB32 => Align(1),
        VAlignbyteB32 => Align(8),
        VPkMovB32 => PackedMove,
        VPkAddF32 | VPkMulF32 | VPkFmaF32 => PackedFloats,
        VSwapB32 => Swap,
        VReadlaneB32 => ReadLane,
        VWritelaneB32 => WriteLane,
        VReadfirstlaneB32 => Crossing(super::value::Crossing::Broadcast),
        DsBpermuteB32 => Shuffle,
        VMbcntLoU32B32 | VMbcntHiU32B32 => Whole(LaneCount),
        _ => return None,
    })
}

/// As in `v_cmpx_le_u32` and `s_cmpk_lg_i32`.
fn comparison(name: &str) -> Option<Semantics> {
    let [_, "cmp" | "cmpx" | "cmpk" | "bitcmp0" | "bitcmp1", rest @ ..] = &name.split('_').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let less = match rest.get(1).copied() {
        Some("u16" | "u32") => Relation::Less,
        Some("i32") => Relation::LessSigned,
        _ => Relation::Other,
    };
    let is_integer = rest.get(1).is_some_and(|of| of.starts_with(['i', 'u']));
    let (relation, is_negated, is_reversed) = match rest[0] {
        "eq" if is_integer => (Relation::Equal, false, false),
        "ne" | "lg" if is_integer => (Relation::Equal, true, false),
        "lt" if less != Relation::Other => (less, false, false),
        "ge" if less != Relation::Other => (less, true, false),
        "gt" if less != Relation::Other => (less, false, true),
        "le" if less != Relation::Other => (less, true, true),
        _ => (Relation::Other, false, false),
    };
    Some(Semantics::Compare { relation, is_negated, is_reversed })
}

fn unlisted(name: &str) -> Semantics {
    let stem = name[2..].trim_start_matches("pk_");
    let has_stem = |stems: &[&str]| stems.iter().any(|start| stem.starts_with(start));
    if name.starts_with("v_permlane") || name == "ds_swizzle_b32" {
        Semantics::Crossing(Crossing::Exchange)
    } else if name.starts_with("ds_") || name.contains("lane") || name.contains("mma") || name.contains("mfma") {
        Semantics::Crossing(Crossing::Other)
    } else if has_stem(&["add", "sub", "mul", "fma", "mac", "mad", "dot"]) {
        let sizes = [("f16", 2), ("f32", 4), ("f64", 8)];
        let size = name.split('_').find_map(|part| sizes.iter().find(|(suffix, _)| part.ends_with(suffix)));
        Semantics::Whole(Operator::Arithmetic { float_bytes: size.map(|size| size.1) })
    } else {
        Semantics::Whole(Operator::Other)
    }
}
