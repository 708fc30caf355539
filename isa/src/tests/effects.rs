//! What instructions read, write, access and wait for.

use super::assemble;
use crate::Target::*;
use crate::*;

fn inst(target: Target, text: &str) -> Inst {
    let wave_size = target.default_wave_size();
    decode(target, wave_size, &assemble(target, wave_size, text, ".text")).unwrap()
}

fn names(regs: RegList) -> String {
    regs.iter().map(Reg::to_string).collect::<Vec<_>>().join(" ")
}

#[test]
fn implicit_and_partial_operands_count() {
    for (target, text, reads, writes) in [
        (Gfx942, "s_addc_u32 s0, s1, 2", "s1 scc", "s0 scc"),
        (Gfx942, "s_cmov_b32 s0, s1", "s1 s0 scc", "s0"),
        (Gfx942, "s_and_saveexec_b64 s[0:1], vcc", "vcc exec", "s[0:1] exec scc"),
        (Gfx942, "s_cmpk_eq_u32 s3, 5", "s3", "scc"),
        (Gfx942, "s_mul_i32 s0, s1, s2", "s1 s2", "s0"),
        (Gfx942, "s_cbranch_vccz 1", "vcc", ""),
        (Gfx942, "v_addc_co_u32 v0, vcc, v1, v2, vcc", "v1 v2 vcc exec", "v0 vcc"),
        (Gfx942, "v_fmac_f32 v0, v1, v2", "v1 v2 v0 exec", "v0"),
        (Gfx942, "v_div_fmas_f32 v0, v1, v2, v3", "v1 v2 v3 exec vcc", "v0"),
        (Gfx942, "v_writelane_b32 v0, s1, 2", "s1 v0", "v0"),
        (Gfx942, "v_swap_b32 v0, v1", "v1 v0 exec", "v0 v1"),
        (Gfx942, "v_cmpx_eq_u32 vcc, v0, v1", "v0 v1 exec", "vcc exec"),
        (Gfx942, "v_mov_b32 v0, v1 row_shr:1", "v1 v0 exec", "v0"),
        (Gfx942, "ds_read_u8_d16_hi a0, v1", "v1 a0 exec", "a0"),
        (Gfx942, "buffer_load_dword v0, s[4:7], 0 offen lds", "v0 s[4:7] exec m0", ""),
        (Gfx942, "buffer_atomic_cmpswap v[0:1], off, s[4:7], 0 sc0", "v[0:1] s[4:7] exec", "v0"),
        (Gfx90a, "flat_load_dword v0, v[2:3]", "v[2:3] exec s[102:103]", "v0"),
        (Gfx1100, "v_cmpx_eq_u32_e64 v0, s1", "v0 s1 exec_lo", "exec_lo"),
        (Gfx1100, "v_mov_b16 v0.h, v1.l", "v1 v0 exec_lo", "v0"),
        (
            Gfx1100,
            "v_dual_fmac_f32 v0, v1, v2 :: v_dual_cndmask_b32 v3, v4, v7",
            "v1 v2 v4 v7 vcc_lo v0 exec_lo",
            "v0 v3",
        ),
        (Gfx1201, "s_add_nc_u64 s[0:1], s[2:3], 1", "s[2:3]", "s[0:1]"),
        (Gfx1201, "s_add_f32 s0, s1, s2", "s1 s2", "s0"),
    ] {
        let inst = inst(target, text);
        assert_eq!((names(inst.reads()).as_str(), names(inst.writes()).as_str()), (reads, writes), "{text}");
    }
}

#[test]
fn one_operation_has_one_name_everywhere() {
    for (cdna, rdna) in [
        ("ds_read2st64_b32 v[0:1], v2", "ds_load_2addr_stride64_b32 v[0:1], v2"),
        ("global_atomic_smin_x2 v[0:1], v[2:3], off", "global_atomic_min_i64 v[0:1], v[2:3], off"),
        ("global_load_sbyte_d16_hi v0, v[2:3], off", "global_load_d16_hi_i8 v0, v[2:3], off"),
        ("s_andn2_b32 s0, s1, s2", "s_and_not1_b32 s0, s1, s2"),
        ("v_max_f32 v0, v1, v2", "v_max_num_f32 v0, v1, v2"),
    ] {
        let (cdna, rdna) = (inst(Gfx942, cdna), inst(Gfx1201, rdna));
        assert_eq!((cdna.op, cdna.operands(), cdna.memory()), (rdna.op, rdna.operands(), rdna.memory()));
    }
    let mfma = |target, name| inst(target, &format!("v_mfma_f32_{name} a[0:15], v[0:1], v[2:3], 0")).op;
    assert_eq!(mfma(Gfx90a, "16x16x4bf16_1k"), mfma(Gfx942, "16x16x4_4b_bf16"));
}

#[test]
fn memory_is_described_uniformly() {
    let memory = |target, text| inst(target, text).memory().unwrap();
    let v = |index| Reg::vector(index, 1);
    let pair = memory(Gfx942, "ds_write2st64_b64 v0, v[2:3], v[4:5] offset0:1 offset1:255");
    assert_eq!((pair.address, pair.bytes), (Address::LdsPair { base: v(0), offsets: [512, 255 * 512] }, 8));
    for (target, text) in [
        (Gfx942, "ds_cmpst_rtn_b32 v0, v1, v3, v2"),
        (Gfx1100, "ds_cmpstore_rtn_b32 v0, v1, v2, v3"),
        (Gfx942, "global_atomic_cmpswap v0, v[4:5], v[2:3], off sc0"),
    ] {
        let swap = memory(target, text);
        let kind = MemoryKind::Atomic(Atomic { op: AtomicOp::CompareSwap, ty: AtomicType::Unsigned, returns: true });
        assert_eq!(
            (swap.kind, swap.result, swap.data, swap.data2),
            (kind, Some(v(0)), Some(v(2)), Some(v(3))),
            "{text}"
        );
    }
    let byte = memory(Gfx1201, "global_load_d16_hi_i8 v0, v1, s[2:3] offset:-8");
    assert_eq!(byte.address, Address::Global { base: Some(Reg::scalar(2, 2)), lane: v(1), offset: -8 });
    assert_eq!((byte.bytes, byte.is_signed, byte.half), (1, true, Some(Half::High)));
    for (target, text, stride) in [
        (Gfx90a, "global_load_ushort v[0:1], off offset:4 lds", 4),
        (Gfx950, "global_load_lds_dwordx3 v[0:1], off offset:4", 16),
        (Gfx950, "buffer_load_dwordx4 v0, s[4:7], 0 offen offset:4 lds", 16),
    ] {
        assert_eq!(memory(target, text).kind, MemoryKind::LoadToLds { lds_offset: 4, stride }, "{text}");
    }
    assert_eq!(memory(Gfx950, "ds_read_b64_tr_b16 v[0:1], v2").kind, MemoryKind::TransposingLoad { element_bits: 16 });
    assert_eq!(memory(Gfx942, "ds_write_addtid_b32 v0 offset:8").address, Address::LdsByLane { offset: 8 });
    assert_eq!(memory(Gfx90a, "buffer_store_lds_dword s[4:7], 0 lds").address.space(), Space::Lds);
    assert_eq!(memory(Gfx942, "ds_append v0").kind, MemoryKind::Irregular { writes: true });
    for text in ["ds_bpermute_b32 v0, v1, v2", "ds_swizzle_b32 v0, v1", "ds_gws_barrier v0 gds", "buffer_wbl2"] {
        assert_eq!(inst(Gfx90a, text).memory(), None, "{text}");
    }
}

#[test]
fn counters_and_waits_differ_by_target() {
    use Counter::*;
    let counters = |target, text| inst(target, text).counters().iter().collect::<Vec<_>>();
    assert_eq!(counters(Gfx942, "flat_store_dword v[0:1], v2"), [VectorMemory, Lds]);
    assert_eq!(counters(Gfx1100, "global_atomic_add_u32 v[0:1], v2, off"), [VectorStore]);
    assert_eq!(counters(Gfx1100, "global_atomic_add_u32 v3, v[0:1], v2, off glc"), [VectorMemory]);
    assert_eq!(counters(Gfx1100, "s_load_b32 s0, s[0:1]"), [Lds]);
    assert_eq!(counters(Gfx1201, "s_load_b32 s0, s[0:1], 0"), [Scalar]);

    let waits = |target, text| inst(target, text).wait().unwrap().iter().collect::<Vec<_>>();
    assert_eq!(waits(Gfx942, "s_waitcnt vmcnt(37) lgkmcnt(15)"), [(VectorMemory, 37)]);
    assert_eq!(waits(Gfx1100, "s_waitcnt lgkmcnt(15)"), [(Lds, 15)]);
    assert_eq!(waits(Gfx1201, "s_wait_storecnt_dscnt 0x203"), [(VectorStore, 2), (Lds, 3)]);

    let built = |target: Target| {
        let waits = Wait::zero(&[VectorMemory, VectorStore, Lds, Scalar]).instructions(target, WaveSize::Wave64);
        waits.unwrap().iter().map(Inst::to_string).collect::<Vec<_>>().join("; ")
    };
    assert_eq!(built(Gfx942), "s_waitcnt vmcnt(0) lgkmcnt(0)");
    assert_eq!(built(Gfx1100), "s_waitcnt vmcnt(0) lgkmcnt(0); s_waitcnt_vscnt null, 0x0");
    assert_eq!(built(Gfx1201), "s_wait_loadcnt_dscnt 0x0; s_wait_storecnt 0x0; s_wait_kmcnt 0x0");
}

#[test]
fn what_does_not_fit_is_an_error() {
    let build = |op, operands: &[Operand]| Inst::new(Gfx942, WaveSize::Wave64, op, operands);
    let (v, s) = (Operand::from(Reg::vector(0, 1)), Operand::from(Reg::scalar(0, 2)));
    assert_eq!(build(Op::VAddU32, &[v, Operand::Literal(99), v]).map(|inst| inst.format), Ok(Format::Vop2));
    assert_eq!(build(Op::VAddU32, &[v, v, Operand::Int(1)]).map(|inst| inst.format), Ok(Format::Vop3));
    assert!(matches!(build(Op::VAddU32, &[v, v, Operand::Literal(99)]), Err(EncodeError::DoesNotFit { .. })));
    assert!(matches!(build(Op::SDelayAlu, &[Operand::Imm(0)]), Err(EncodeError::NoSuchOp { .. })));
    let store = build(Op::GlobalStoreDword, &[v, v, s]).unwrap();
    assert_eq!(encode(&store.with_offset(4095), &mut Vec::new()), Ok(()));
    assert!(encode(&store.with_offset(4096), &mut Vec::new()).is_err());
}

#[test]
fn the_fields_of_absent_operands_are_ignored() {
    for (target, words, text) in [
        (Gfx1100, &[0xdc52_0100u32, 0x0302_0301][..], "global_load_b32 v3, v1, s[2:3] offset:256"),
        (Gfx1100, &[0xf480_0000, 0xf800_0000], "s_gl1_inv"),
        (Gfx1100, &[0xf484_0000, 0xf800_0000], "s_dcache_inv"),
        (Gfx1100, &[0xd800_0000, 0x0200_010a], "ds_add_u32 v10, v1"),
        (Gfx1100, &[0xca20_04ff, 0x0202_0300, 0x64], "v_dual_mov_b32 v2, 0x64 :: v_dual_add_nc_u32 v3, v0, v1"),
        (Gfx1201, &[0xd444_0000, 0x0202_0402], "v_cmp_gt_i32_e64 s0, s2, v2"),
        (Gfx1201, &[0xd503_0400, 0x8202_0501], "v_add_f32_e64 v0, v1, v2"),
        (Gfx942, &[0xbe80_1c01], "s_getpc_b64 s[0:1]"),
        (Gfx942, &[0xbf8a_0003], "s_barrier"),
        (Gfx942, &[0xdd08_8000, 0x057f_0200], "global_atomic_add v[0:1], v2, off"),
    ] {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        assert_eq!(decode(target, target.default_wave_size(), &bytes), Ok(inst(target, text)), "{text}");
    }
}

#[test]
fn what_is_not_known_is_not_guessed() {
    let decoded = |target: Target, bytes: &[u8]| decode(target, target.default_wave_size(), bytes).unwrap_err();
    assert_eq!(decoded(Gfx942, &[0xff; 8]).to_string(), "unknown gfx942 instruction 0xffffffff");
    // `s_getpc_b64` with a literal as the source that it does not have, and `v_and_b32` with `clamp`.
    for words in [[0xbe80_1cffu32, 0], [0xd113_8000, 0x0002_0501]] {
        assert!(matches!(decoded(Gfx942, words.map(u32::to_le_bytes).as_flattened()), DecodeError::Unknown { .. }));
    }
    assert_eq!(decoded(Gfx942, &0xbe80_00ffu32.to_le_bytes()), DecodeError::Truncated);
    for (target, text) in [
        (Gfx90a, "image_load v0, v[0:1], s[0:7] dmask:1"),
        (Gfx1100, "image_sample v0, [v0, v5], s[0:7], s[8:11] dmask:1 dim:2D"),
        (Gfx1100, "exp mrt0 v0, v0, v0, v0"),
        (Gfx1201, "image_store v0, v0, s[0:7] dmask:1 dim:1D"),
    ] {
        let bytes = assemble(target, target.default_wave_size(), text, ".text");
        let DecodeError::Graphics { name, size } = decoded(target, &bytes) else { panic!("{text}") };
        assert!(text.starts_with(name.trim_end_matches('*')) && usize::from(size) == bytes.len(), "{text}");
    }
}
