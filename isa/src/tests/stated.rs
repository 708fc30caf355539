//! An operation's traits must be stated, and must agree with what LLVM shows of its encodings.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::layout::Field;
use crate::op::Unit;
use crate::tables::Table;
use crate::{Format, Op, Target};

#[test]
fn an_operation_with_no_stated_class_does_not_build() {
    let folder = tempfile::tempdir().unwrap();
    for file in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src/op")).unwrap().map(Result::unwrap) {
        let source = fs::read_to_string(file.path()).unwrap();
        let source = source.replace("define_ops! {", r#"define_ops! { DsNewStore = "ds_new_store","#);
        fs::write(folder.path().join(file.file_name()), source).unwrap();
    }
    let rustc = Path::new(env!("CARGO")).with_file_name("rustc");
    let arguments = ["--edition=2024", "--crate-type=lib", "--emit=metadata", "--allow=unused", "mod.rs"];
    let output = Command::new(rustc).current_dir(&folder).args(arguments).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && errors.contains("DsNewStore` not covered"), "{errors}");
}

#[test]
fn each_unit_has_its_own_formats_and_an_address_means_an_access() {
    // These have an address operand, but it names lanes, or memory that no kernel shares.
    let lacks_access =
        |op: Op| ["permute", "swizzle", "gws", "ordered_count"].iter().any(|part| op.name().contains(part));
    for target in Target::of_each_instruction_set() {
        let table = Table::of(target, target.default_wave_size());
        for row in Op::ALL.iter().flat_map(|op| table.rows_of(*op)) {
            let traits = row.op.traits();
            let units: &[Unit] = match row.format {
                Format::Sop1 | Format::Sop2 | Format::Sopc | Format::Sopk | Format::Sopp => &[Unit::Scalar],
                Format::Vop1 | Format::Vop3 => &[Unit::Vector, Unit::Transcendental],
                Format::Vop2 | Format::Vopc | Format::Vopd => &[Unit::Vector],
                Format::Vop3p => &[Unit::Vector, Unit::Matrix],
                Format::Mai | Format::ScaledMai => &[Unit::Matrix],
                _ => &[Unit::Memory],
            };
            assert!(units.contains(&traits.unit), "{:?} on {target}", row.op);
            let has_address = row.shape().slot(Field::Address).is_some();
            assert!(!has_address || traits.access.is_some() != lacks_access(row.op), "{:?} on {target}", row.op);
        }
    }
}
