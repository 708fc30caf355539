//! Which variable lies where in LDS.
//!
//! LLVM merges a kernel's `__shared__` variables into one structure and leaves them no symbol and no DWARF address.
//! Their names and sizes survive, and the layout follows from the sizes. It is trusted only if it adds up to exactly
//! the descriptor's static size, so a variable that was optimised away, or declared elsewhere, leaves all unnamed.

use std::cmp::Reverse;

use consan_trace::table::LdsVariable;
use gimli::{AttributeValue, DwTag, Operation, UnitOffset};

use super::Kernel;
use super::dwarf::{DebugInfo, Unit, attribute, name, reference};

const MAX_VARIABLES: usize = 256;
const MAX_TYPE_DEPTH: u32 = 16;

struct Variable {
    name: String,
    function: UnitOffset,
    bytes: u32,
    alignment: u32,
}

pub(super) fn variables(info: &DebugInfo, kernel: &Kernel) -> Option<Vec<LdsVariable>> {
    let static_bytes = u32::from_le_bytes(*kernel.descriptor.first_chunk()?);
    if static_bytes == 0 {
        return None;
    }
    let (unit, function) = info.function_at(kernel.entry)?;
    let mut declared = Vec::new();
    for function in with_inlined(unit, function)? {
        declared.extend(statics(unit, function)?);
    }
    (declared.len() <= MAX_VARIABLES).then(|| lay_out(declared, static_bytes))?
}

/// A function, and the abstract form of each that is inlined into it.
fn with_inlined(unit: Unit, function: UnitOffset) -> Option<Vec<UnitOffset>> {
    let mut functions = vec![function];
    let mut entries = unit.entries_at_offset(function).ok()?;
    entries.next_dfs().ok()?;
    let mut depth = 0;
    while let Some((step, entry)) = entries.next_dfs().ok()? {
        depth += step;
        if depth <= 0 {
            break;
        }
        if entry.tag() == gimli::DW_TAG_inlined_subroutine {
            functions.extend(reference(unit, entry.offset(), gimli::DW_AT_abstract_origin));
        }
    }
    functions.sort();
    functions.dedup();
    Some(functions)
}

fn children(unit: Unit, parent: UnitOffset) -> Option<Vec<(DwTag, UnitOffset)>> {
    let mut tree = unit.entries_tree(Some(parent)).ok()?;
    let mut nodes = tree.root().ok()?.children();
    let mut children = Vec::new();
    while let Some(node) = nodes.next().ok()? {
        children.push((node.entry().tag(), node.entry().offset()));
    }
    Some(children)
}

/// LLVM lists a function's static variables before its parameters, and its other locals after them.
fn statics(unit: Unit, function: UnitOffset) -> Option<Vec<Variable>> {
    let children = children(unit, function)?;
    let first_parameter = children.iter().position(|(tag, _)| *tag == gimli::DW_TAG_formal_parameter);
    let variable = |entry| {
        let bytes = u32::try_from(size(unit, reference(unit, entry, gimli::DW_AT_type)?, 0)?).ok()?;
        let declared = attribute(unit, entry, gimli::DW_AT_alignment).and_then(|value| value.u16_value());
        // The compiler aligns each for the widest access that it could take.
        let alignment = bytes.min(16).next_power_of_two().max(declared.unwrap_or(1).into());
        Some(Variable { name: name(unit, entry)?, function, bytes, alignment })
    };
    (children[..first_parameter.unwrap_or(0)].iter())
        .filter(|&&(tag, entry)| tag == gimli::DW_TAG_variable && may_be_in_lds(unit, entry))
        .map(|&(_, entry)| variable(entry))
        .collect()
}

fn may_be_in_lds(unit: Unit, variable: UnitOffset) -> bool {
    let is_address = |operation| match operation {
        Operation::Address { address } => address != 0,
        Operation::AddressIndex { index } => unit.address(index).is_ok_and(|address| address != 0),
        _ => false,
    };
    match attribute(unit, variable, gimli::DW_AT_location) {
        None => attribute(unit, variable, gimli::DW_AT_const_value).is_none(),
        Some(AttributeValue::Exprloc(place)) => {
            !place.operations(unit.encoding()).next().ok().flatten().is_some_and(is_address)
        }
        Some(_) => false,
    }
}

fn size(unit: Unit, type_entry: UnitOffset, depth: u32) -> Option<u64> {
    if let Some(bytes) = attribute(unit, type_entry, gimli::DW_AT_byte_size) {
        return bytes.udata_value();
    }
    let tag = unit.entry(type_entry).ok()?.tag();
    if tag == gimli::DW_TAG_pointer_type {
        return Some(8);
    }
    let inner = reference(unit, type_entry, gimli::DW_AT_type).filter(|_| depth < MAX_TYPE_DEPTH)?;
    // Only an array has children here: its dimensions.
    children(unit, type_entry)?.into_iter().try_fold(size(unit, inner, depth + 1)?, |bytes, (_, dimension)| {
        bytes.checked_mul(attribute(unit, dimension, gimli::DW_AT_count)?.udata_value()?)
    })
}

/// Repeats LLVM's optimised structure layout: next comes the field that needs the least padding, and of those the
/// most aligned, the largest, and the first by mangled name.
fn lay_out(mut fields: Vec<Variable>, total: u32) -> Option<Vec<LdsVariable>> {
    let shape = |field: &Variable| (Reverse(field.alignment), Reverse(field.bytes));
    fields.sort_by_cached_key(|field| (shape(field), format!("{}{}", field.name.len(), field.name)));
    // Twins from two functions are ordered by those functions' mangled names, which DWARF may lack.
    let ambiguous: Vec<_> = (fields.windows(2))
        .filter(|pair| shape(&pair[0]) == shape(&pair[1]) && pair[0].function != pair[1].function)
        .map(|pair| shape(&pair[0]))
        .collect();

    let mut placed = Vec::new();
    let mut end = 0u32;
    while let Some(next) = (0..fields.len()).min_by_key(|&index| end.next_multiple_of(fields[index].alignment)) {
        let field = fields.remove(next);
        let start = end.next_multiple_of(field.alignment);
        end = start.checked_add(field.bytes).filter(|&end| end <= total.min(u32::MAX / 2))?;
        if !ambiguous.contains(&shape(&field)) {
            placed.push(LdsVariable { name: field.name, start, bytes: field.bytes });
        }
    }
    (end == total).then_some(placed)
}
