//! Descriptors against those that the assembler writes.

use super::assemble;
use crate::{Descriptor, Reg, SgprInput, Target, WaveSize};

fn bytes(target: Target, wave_size: WaveSize, vgprs: u16, sgprs: u16, more: &[&str]) -> [u8; 64] {
    let accum_offset = target.facts().has_agprs.then_some("accum_offset 4");
    let counts = [format!("next_free_vgpr {vgprs}"), format!("next_free_sgpr {sgprs}")];
    let fields = counts.iter().map(String::as_str).chain(accum_offset).chain(more.iter().copied());
    let fields: String = fields.map(|field| format!(".amdhsa_{field}\n")).collect();
    let source = format!("k: s_endpgm\n.rodata\n.amdhsa_kernel k\n{fields}.end_amdhsa_kernel\n");
    assemble(target, wave_size, &source, ".rodata").try_into().unwrap()
}

fn parsed(target: Target, vgprs: u16, more: &[&str]) -> Descriptor {
    Descriptor::parse(target, &bytes(target, target.default_wave_size(), vgprs, 8, more)).unwrap()
}

#[test]
fn growing_gives_what_the_assembler_would() {
    for target in Target::of_each_instruction_set() {
        for &wave_size in target.facts().wave_sizes {
            let small = bytes(target, wave_size, 5, 3, &["group_segment_fixed_size 96"]);
            let mut descriptor = Descriptor::parse(target, &small).unwrap();
            assert_eq!((descriptor.wave_size, descriptor.vgprs, descriptor.lds_bytes), (wave_size, 8, 96));
            assert_eq!(descriptor.to_bytes(), Ok(small));

            descriptor.vgprs = 67;
            descriptor.reserve_sgprs(91);
            descriptor.set_input(SgprInput::KernargPointer, true);
            descriptor.set_input(SgprInput::WorkgroupIdZ, true);
            descriptor.user_sgprs = descriptor.needed_user_sgprs();
            descriptor.workitem_id_dimensions = 3;
            let more = [
                "group_segment_fixed_size 96",
                "user_sgpr_kernarg_segment_ptr 1",
                "system_sgpr_workgroup_id_z 1",
                "system_vgpr_workitem_id 2",
            ];
            assert_eq!(descriptor.to_bytes(), Ok(bytes(target, wave_size, 67, 91, &more)), "{target} {wave_size:?}");
        }
    }
}

#[test]
fn inputs_follow_each_other_and_any_padding() {
    let fields = [
        "user_sgpr_dispatch_ptr 1",
        "user_sgpr_kernarg_segment_ptr 1",
        "user_sgpr_kernarg_preload_length 3",
        "user_sgpr_count 9",
        "system_sgpr_workgroup_id_y 1",
    ];
    let layout: Vec<_> = parsed(Target::Gfx942, 8, &fields).sgpr_layout().iter().collect();
    let expected = [
        (SgprInput::DispatchPointer, Reg::scalar(0, 2)),
        (SgprInput::KernargPointer, Reg::scalar(2, 2)),
        (SgprInput::PreloadedArguments, Reg::scalar(4, 3)),
        (SgprInput::WorkgroupIdX, Reg::scalar(9, 1)),
        (SgprInput::WorkgroupIdY, Reg::scalar(10, 1)),
    ];
    assert_eq!(layout, expected);
}

#[test]
fn occupancy_follows_registers_and_lds() {
    let occupancy = |target, vgprs, threads, lds| {
        let occupancy = parsed(target, vgprs, &[]).occupancy(threads, lds);
        (occupancy.waves_per_simd, occupancy.workgroups)
    };
    assert_eq!(occupancy(Target::Gfx942, 64, 256, 0), (8, 8));
    assert_eq!(occupancy(Target::Gfx942, 72, 256, 0), (7, 7));
    assert_eq!(occupancy(Target::Gfx942, 128, 1024, 0), (4, 1));
    assert_eq!(occupancy(Target::Gfx942, 136, 1024, 0), (3, 0));
    assert_eq!(occupancy(Target::Gfx942, 8, 64, 20 << 10), (8, 3));
    assert_eq!(occupancy(Target::Gfx942, 8, 64, 65 << 10), (8, 0));
    assert_eq!(occupancy(Target::Gfx950, 8, 64, 160 << 10), (8, 1));
    assert_eq!(occupancy(Target::Gfx1100, 96, 256, 0), (16, 8));
    assert_eq!(occupancy(Target::Gfx1151, 100, 256, 0), (12, 6));
    assert_eq!(occupancy(Target::Gfx1102, 100, 256, 0), (9, 4));
    assert_eq!(occupancy(Target::Gfx1201, 256, 256, 0), (5, 2));
}

#[test]
fn a_field_out_of_range_is_named() {
    let error = Descriptor::parse(Target::Gfx1100, &[0xff; 64]).unwrap_err();
    assert_eq!(error.to_string(), "the kernel descriptor's VGPR count cannot be 512");
}
