//! Each operation's unit, memory access and implicit registers.
//!
//! The match has no default arm, and must never get one: an operation that the generator adds does not build until it
//! is stated here. One that touches memory in a way that these terms cannot describe is irregular, which makes a run
//! that executes it incomplete.

use super::access::AtomicOp::*;
use super::access::AtomicType::*;
use super::access::Half::*;
use super::names::Op::{self, *};
use super::traits::property::*;
use super::traits::*;

impl Op {
    pub(crate) fn traits(self) -> &'static Traits {
        static TRAITS: [Traits; Op::ALL.len()] = {
            let (mut all, mut index) = ([SCALAR; Op::ALL.len()], 0);
            while index < all.len() {
                all[index] = stated(Op::ALL[index]);
                index += 1;
            }
            all
        };
        &TRAITS[self as usize]
    }

    pub(crate) fn has(self, property: u32) -> bool {
        self.traits().has(property)
    }
}

#[rustfmt::skip]
const fn stated(op: Op) -> Traits {
    match op {
        // Scalar arithmetic and control.
        SAddF16 | SAddF32 | SAddNcU64 | SBarrier | SBarrierInit | SBarrierJoin | SBarrierSignal | SBfmB32 | SBfmB64
        | SBitreplicateB64B32 | SBrevB32 | SBrevB64 | SCeilF16 | SCeilF32 | SClause | SCodeEnd | SCvtF16F32 | SCvtF32F16
        | SCvtF32I32 | SCvtF32U32 | SCvtHiF32F16 | SCvtI32F32 | SCvtPkRtzF16F32 | SCvtU32F32 | SDecperflevel | SDelayAlu
        | SDenormMode | SEndpgm | SEndpgmOrderedPsDone | SEndpgmSaved | SFf0I32B32 | SFf0I32B64 | SFf1I32B32
        | SFf1I32B64 | SFlbitI32 | SFlbitI32B32 | SFlbitI32B64 | SFlbitI32I64 | SFloorF16 | SFloorF32 | SFmaakF32
        | SFmamkF32 | SGetpcB64 | SGetregB32 | SIcacheInv | SIncperflevel | SMaxF16 | SMaxF32 | SMaximumF16
        | SMaximumF32 | SMinF16 | SMinF32 | SMinimumF16 | SMinimumF32 | SMovB32 | SMovB64 | SMulF16 | SMulF32
        | SMulHiI32 | SMulHiU32 | SMulI32 | SMulU64 | SNop | SPackHhB32B16 | SPackHlB32B16 | SPackLhB32B16
        | SPackLlB32B16 | SRfeB64 | SRfeRestoreB64 | SRndneF16 | SRndneF32 | SRoundMode | SSetGprIdxOff
        | SSetInstPrefetchDistance | SSethalt | SSetkill | SSetpcB64 | SSetprio | SSetregB32 | SSetregImm32B32
        | SSetvskip | SSextI32I16 | SSextI32I8 | SSleep | SSleepVar | SSubF16 | SSubF32 | SSubNcU64 | SSwappcB64 | STrap
        | STruncF16 | STruncF32 | SVersion | SWaitBvhcnt | SWaitDscnt | SWaitEvent | SWaitExpcnt | SWaitIdle
        | SWaitKmcnt | SWaitLoadcnt | SWaitLoadcntDscnt | SWaitSamplecnt | SWaitStorecnt | SWaitStorecntDscnt | SWaitcnt
        | SWaitcntDepctr | SWaitcntExpcnt | SWaitcntLgkmcnt | SWaitcntVmcnt | SWaitcntVscnt | SWakeup => SCALAR,
        SCbranchExecnz | SCbranchExecz => SCALAR.with(HAS_SIGNED_IMMEDIATE | READS_EXEC),
        SCmovkI32 => SCALAR.with(HAS_SIGNED_IMMEDIATE | READS_RESULT | READS_SCC),
        SAddkI32 => SCALAR.with(HAS_SIGNED_IMMEDIATE | READS_RESULT | WRITES_SCC),
        SMulkI32 => SCALAR.with(HAS_SIGNED_IMMEDIATE | READS_RESULT),
        SCbranchScc0 | SCbranchScc1 => SCALAR.with(HAS_SIGNED_IMMEDIATE | READS_SCC),
        SCbranchVccnz | SCbranchVccz => SCALAR.with(HAS_SIGNED_IMMEDIATE | READS_VCC),
        SCmpkEqI32 | SCmpkGeI32 | SCmpkGtI32 | SCmpkLeI32 | SCmpkLgI32 | SCmpkLtI32
            => SCALAR.with(HAS_SIGNED_IMMEDIATE | WRITES_SCC),
        SBarrierWait | SBranch | SCallB64 | SCbranchCdbgsys | SCbranchCdbgsysAndUser | SCbranchCdbgsysOrUser
        | SCbranchCdbguser | SCbranchGFork | SCbranchIFork | SCbranchJoin | SMovkI32 | SSubvectorLoopBegin
        | SSubvectorLoopEnd => SCALAR.with(HAS_SIGNED_IMMEDIATE),
        SMovreldB32 | SMovreldB64 | SMovrelsd2B32 => SCALAR.with(INDEXES_REGISTERS | READS_M0 | READS_RESULT),
        SSetGprIdxOn => SCALAR.with(INDEXES_REGISTERS | READS_M0 | WRITES_M0),
        SMovrelsB32 | SMovrelsB64 => SCALAR.with(INDEXES_REGISTERS | READS_M0),
        SSendmsg | SSendmsghalt => SCALAR.with(IS_MESSAGE | READS_M0),
        SBarrierSignalIsfirst => SCALAR.with(IS_MESSAGE | WRITES_SCC),
        SGetBarrierState | SSendmsgRtnB32 | SSendmsgRtnB64 => SCALAR.with(IS_MESSAGE),
        SAndSaveexecB32 | SAndSaveexecB64 | SAndn1SaveexecB32 | SAndn1SaveexecB64 | SAndn1WrexecB32 | SAndn1WrexecB64
        | SAndn2SaveexecB32 | SAndn2SaveexecB64 | SAndn2WrexecB32 | SAndn2WrexecB64 | SNandSaveexecB32
        | SNandSaveexecB64 | SNorSaveexecB32 | SNorSaveexecB64 | SOrSaveexecB32 | SOrSaveexecB64 | SOrn1SaveexecB32
        | SOrn1SaveexecB64 | SOrn2SaveexecB32 | SOrn2SaveexecB64 | SXnorSaveexecB32 | SXnorSaveexecB64 | SXorSaveexecB32
        | SXorSaveexecB64 => SCALAR.with(READS_EXEC | WRITES_EXEC | WRITES_SCC),
        SSetGprIdxIdx | SSetGprIdxMode => SCALAR.with(READS_M0 | WRITES_M0),
        STtracedata | STtracedataImm => SCALAR.with(READS_M0),
        SCmovB32 | SCmovB64 => SCALAR.with(READS_RESULT | READS_SCC),
        SBitset0B32 | SBitset0B64 | SBitset1B32 | SBitset1B64 | SFmacF16 | SFmacF32 => SCALAR.with(READS_RESULT),
        SAddcU32 | SSubbU32 => SCALAR.with(READS_SCC | WRITES_SCC),
        SCselectB32 | SCselectB64 => SCALAR.with(READS_SCC),
        SAbsI32 | SAbsdiffI32 | SAddI32 | SAddU32 | SAllocVgpr | SAndB32 | SAndB64 | SAndn2B32 | SAndn2B64 | SAshrI32
        | SAshrI64 | SBarrierLeave | SBcnt0I32B32 | SBcnt0I32B64 | SBcnt1I32B32 | SBcnt1I32B64 | SBfeI32 | SBfeI64
        | SBfeU32 | SBfeU64 | SBitcmp0B32 | SBitcmp0B64 | SBitcmp1B32 | SBitcmp1B64 | SCmpEqF16 | SCmpEqF32 | SCmpEqI32
        | SCmpEqU32 | SCmpEqU64 | SCmpGeF16 | SCmpGeF32 | SCmpGeI32 | SCmpGeU32 | SCmpGtF16 | SCmpGtF32 | SCmpGtI32
        | SCmpGtU32 | SCmpLeF16 | SCmpLeF32 | SCmpLeI32 | SCmpLeU32 | SCmpLgF16 | SCmpLgF32 | SCmpLgI32 | SCmpLgU32
        | SCmpLgU64 | SCmpLtF16 | SCmpLtF32 | SCmpLtI32 | SCmpLtU32 | SCmpNeqF16 | SCmpNeqF32 | SCmpNgeF16 | SCmpNgeF32
        | SCmpNgtF16 | SCmpNgtF32 | SCmpNleF16 | SCmpNleF32 | SCmpNlgF16 | SCmpNlgF32 | SCmpNltF16 | SCmpNltF32
        | SCmpOF16 | SCmpOF32 | SCmpUF16 | SCmpUF32 | SCmpkEqU32 | SCmpkGeU32 | SCmpkGtU32 | SCmpkLeU32 | SCmpkLgU32
        | SCmpkLtU32 | SLshl1AddU32 | SLshl2AddU32 | SLshl3AddU32 | SLshl4AddU32 | SLshlB32 | SLshlB64 | SLshrB32
        | SLshrB64 | SMaxI32 | SMaxU32 | SMinI32 | SMinU32 | SNandB32 | SNandB64 | SNorB32 | SNorB64 | SNotB32 | SNotB64
        | SOrB32 | SOrB64 | SOrn2B32 | SOrn2B64 | SQuadmaskB32 | SQuadmaskB64 | SSubI32 | SSubU32 | SWqmB32 | SWqmB64
        | SXnorB32 | SXnorB64 | SXorB32 | SXorB64 => SCALAR.with(WRITES_SCC),

        // Vector arithmetic.
        VAccvgprMovB32 | VAccvgprReadB32 | VAccvgprWriteB32 | VAdd3U32 | VAddCoU32 | VAddF16 | VAddF32 | VAddF64
        | VAddI16 | VAddI32 | VAddLshlU32 | VAddU16 | VAddU32 | VAddcCoU32 | VAlignbitB32 | VAlignbyteB32 | VAndB16
        | VAndB32 | VAndOrB32 | VAshrPkI8I32 | VAshrPkU8I32 | VAshrrevI16 | VAshrrevI32 | VAshrrevI64 | VBcntU32B32
        | VBfeI32 | VBfeU32 | VBfiB32 | VBfmB32 | VBfrevB32 | VBitop3B16 | VBitop3B32 | VCeilF16 | VCeilF32 | VCeilF64
        | VClrexcp | VCmpClassF16 | VCmpClassF32 | VCmpClassF64 | VCmpEqF16 | VCmpEqF32 | VCmpEqF64 | VCmpEqI16
        | VCmpEqI32 | VCmpEqI64 | VCmpEqU16 | VCmpEqU32 | VCmpEqU64 | VCmpFF16 | VCmpFF32 | VCmpFF64 | VCmpFI16
        | VCmpFI32 | VCmpFI64 | VCmpFU16 | VCmpFU32 | VCmpFU64 | VCmpGeF16 | VCmpGeF32 | VCmpGeF64 | VCmpGeI16
        | VCmpGeI32 | VCmpGeI64 | VCmpGeU16 | VCmpGeU32 | VCmpGeU64 | VCmpGtF16 | VCmpGtF32 | VCmpGtF64 | VCmpGtI16
        | VCmpGtI32 | VCmpGtI64 | VCmpGtU16 | VCmpGtU32 | VCmpGtU64 | VCmpLeF16 | VCmpLeF32 | VCmpLeF64 | VCmpLeI16
        | VCmpLeI32 | VCmpLeI64 | VCmpLeU16 | VCmpLeU32 | VCmpLeU64 | VCmpLgF16 | VCmpLgF32 | VCmpLgF64 | VCmpLtF16
        | VCmpLtF32 | VCmpLtF64 | VCmpLtI16 | VCmpLtI32 | VCmpLtI64 | VCmpLtU16 | VCmpLtU32 | VCmpLtU64 | VCmpNeI16
        | VCmpNeI32 | VCmpNeI64 | VCmpNeU16 | VCmpNeU32 | VCmpNeU64 | VCmpNeqF16 | VCmpNeqF32 | VCmpNeqF64 | VCmpNgeF16
        | VCmpNgeF32 | VCmpNgeF64 | VCmpNgtF16 | VCmpNgtF32 | VCmpNgtF64 | VCmpNleF16 | VCmpNleF32 | VCmpNleF64
        | VCmpNlgF16 | VCmpNlgF32 | VCmpNlgF64 | VCmpNltF16 | VCmpNltF32 | VCmpNltF64 | VCmpOF16 | VCmpOF32 | VCmpOF64
        | VCmpTI16 | VCmpTI32 | VCmpTI64 | VCmpTU16 | VCmpTU32 | VCmpTU64 | VCmpTruF16 | VCmpTruF32 | VCmpTruF64
        | VCmpUF16 | VCmpUF32 | VCmpUF64 | VCndmaskB16 | VCndmaskB32 | VCubeidF32 | VCubemaF32 | VCubescF32 | VCubetcF32
        | VCvtF16F32 | VCvtF16I16 | VCvtF16U16 | VCvtF32Bf16 | VCvtF32Bf8 | VCvtF32F16 | VCvtF32F64 | VCvtF32Fp8
        | VCvtF32I32 | VCvtF32U32 | VCvtF32Ubyte0 | VCvtF32Ubyte1 | VCvtF32Ubyte2 | VCvtF32Ubyte3 | VCvtF64F32
        | VCvtF64I32 | VCvtF64U32 | VCvtFlrI32F32 | VCvtI16F16 | VCvtI32F32 | VCvtI32F64 | VCvtI32I16 | VCvtNormI16F16
        | VCvtNormU16F16 | VCvtOffF32I4 | VCvtPkBf16F32 | VCvtPkF16F32 | VCvtPkF32Bf8 | VCvtPkF32Fp8 | VCvtPkI16F32
        | VCvtPkI16I32 | VCvtPkU16F32 | VCvtPkU16U32 | VCvtPkU8F32 | VCvtPknormI16F16 | VCvtPknormI16F32
        | VCvtPknormU16F16 | VCvtPknormU16F32 | VCvtPkrtzF16F32 | VCvtRpiI32F32 | VCvtScalef32_2xpk16Bf6F32
        | VCvtScalef32_2xpk16Fp6F32 | VCvtScalef32F16Bf8 | VCvtScalef32F16Fp8 | VCvtScalef32F32Bf8 | VCvtScalef32F32Fp8
        | VCvtScalef32Pk32Bf16Bf6 | VCvtScalef32Pk32Bf16Fp6 | VCvtScalef32Pk32Bf6Bf16 | VCvtScalef32Pk32Bf6F16
        | VCvtScalef32Pk32F16Bf6 | VCvtScalef32Pk32F16Fp6 | VCvtScalef32Pk32F32Bf6 | VCvtScalef32Pk32F32Fp6
        | VCvtScalef32Pk32Fp6Bf16 | VCvtScalef32Pk32Fp6F16 | VCvtScalef32PkBf16Bf8 | VCvtScalef32PkBf16Fp4
        | VCvtScalef32PkBf16Fp8 | VCvtScalef32PkBf8Bf16 | VCvtScalef32PkBf8F16 | VCvtScalef32PkBf8F32
        | VCvtScalef32PkF16Bf8 | VCvtScalef32PkF16Fp4 | VCvtScalef32PkF16Fp8 | VCvtScalef32PkF32Bf8
        | VCvtScalef32PkF32Fp4 | VCvtScalef32PkF32Fp8 | VCvtScalef32PkFp8Bf16 | VCvtScalef32PkFp8F16
        | VCvtScalef32PkFp8F32 | VCvtScalef32SrBf8Bf16 | VCvtScalef32SrBf8F16 | VCvtScalef32SrBf8F32
        | VCvtScalef32SrFp8Bf16 | VCvtScalef32SrFp8F16 | VCvtScalef32SrFp8F32 | VCvtScalef32SrPk32Bf6Bf16
        | VCvtScalef32SrPk32Bf6F16 | VCvtScalef32SrPk32Bf6F32 | VCvtScalef32SrPk32Fp6Bf16 | VCvtScalef32SrPk32Fp6F16
        | VCvtScalef32SrPk32Fp6F32 | VCvtU16F16 | VCvtU32F32 | VCvtU32F64 | VCvtU32U16 | VDivFixupF16 | VDivFixupF32
        | VDivFixupF64 | VDivFixupLegacyF16 | VDivScaleF32 | VDivScaleF64 | VFfbhI32 | VFfbhU32 | VFfblB32 | VFloorF16
        | VFloorF32 | VFloorF64 | VFmaDx9ZeroF32 | VFmaF16 | VFmaF32 | VFmaF64 | VFmaLegacyF16 | VFmaakF16 | VFmaakF32
        | VFmamkF16 | VFmamkF32 | VFractF16 | VFractF32 | VFractF64 | VFrexpExpI16F16 | VFrexpExpI32F32
        | VFrexpExpI32F64 | VFrexpMantF16 | VFrexpMantF32 | VFrexpMantF64 | VIllegal | VLdexpF16 | VLdexpF32 | VLdexpF64
        | VLerpU8 | VLshlAddU32 | VLshlAddU64 | VLshlOrB32 | VLshlrevB16 | VLshlrevB32 | VLshlrevB64 | VLshrrevB16
        | VLshrrevB32 | VLshrrevB64 | VMadF16 | VMadF32 | VMadI16 | VMadI32I16 | VMadI32I24 | VMadI64I32 | VMadLegacyF16
        | VMadLegacyF32 | VMadLegacyI16 | VMadLegacyU16 | VMadU16 | VMadU32U16 | VMadU32U24 | VMadU64U32 | VMadakF16
        | VMadakF32 | VMadmkF16 | VMadmkF32 | VMax3F16 | VMax3F32 | VMax3I16 | VMax3I32 | VMax3U16 | VMax3U32 | VMaxF16
        | VMaxF32 | VMaxF64 | VMaxI16 | VMaxI32 | VMaxU16 | VMaxU32 | VMaximum3F16 | VMaximum3F32 | VMaximumF16
        | VMaximumF32 | VMaximumF64 | VMaximumminimumF16 | VMaximumminimumF32 | VMaxminF16 | VMaxminF32 | VMaxminI32
        | VMaxminU32 | VMbcntHiU32B32 | VMbcntLoU32B32 | VMed3F16 | VMed3F32 | VMed3I16 | VMed3I32 | VMed3U16 | VMed3U32
        | VMin3F16 | VMin3F32 | VMin3I16 | VMin3I32 | VMin3U16 | VMin3U32 | VMinF16 | VMinF32 | VMinF64 | VMinI16
        | VMinI32 | VMinU16 | VMinU32 | VMinimum3F16 | VMinimum3F32 | VMinimumF16 | VMinimumF32 | VMinimumF64
        | VMinimummaximumF16 | VMinimummaximumF32 | VMinmaxF16 | VMinmaxF32 | VMinmaxI32 | VMinmaxU32 | VMovB16
        | VMovB32 | VMovB64 | VMqsadPkU16U8 | VMqsadU32U8 | VMsadU8 | VMulF16 | VMulF32 | VMulF64 | VMulHiI32
        | VMulHiI32I24 | VMulHiU32 | VMulHiU32U24 | VMulI32I24 | VMulLegacyF32 | VMulLoU16 | VMulLoU32 | VMulU32U24
        | VMullitF32 | VNop | VNotB16 | VNotB32 | VOr3B32 | VOrB16 | VOrB32 | VPackB32F16 | VPermB32 | VPipeflush
        | VPkAddF16 | VPkAddF32 | VPkAddI16 | VPkAddU16 | VPkAshrrevI16 | VPkFmaF16 | VPkFmaF32 | VPkLshlrevB16
        | VPkLshrrevB16 | VPkMadI16 | VPkMadU16 | VPkMaxF16 | VPkMaxI16 | VPkMaxU16 | VPkMaximum3F16 | VPkMaximumF16
        | VPkMinF16 | VPkMinI16 | VPkMinU16 | VPkMinimum3F16 | VPkMinimumF16 | VPkMovB32 | VPkMulF16 | VPkMulF32
        | VPkMulLoU16 | VPkSubI16 | VPkSubU16 | VPrngB32 | VQsadPkU16U8 | VRndneF16 | VRndneF32
        | VRndneF64 | VSadHiU8 | VSadU16 | VSadU32 | VSadU8 | VSatPkU8I16 | VScreenPartition4seB32 | VSubCoU32 | VSubF16
        | VSubF32 | VSubI16 | VSubI32 | VSubU16 | VSubU32 | VSubbCoU32 | VSubbrevCoU32 | VSubrevCoU32 | VSubrevF16
        | VSubrevF32 | VSubrevU16 | VSubrevU32 | VTrigPreopF64 | VTruncF16 | VTruncF32 | VTruncF64 | VXadU32 | VXnorB32
        | VXor3B32 | VXorB16 | VXorB32 => VECTOR,
        VWritelaneB32 => VECTOR.with(IGNORES_EXEC | READS_OTHER_LANES | READS_RESULT),
        VReadlaneB32 => VECTOR.with(IGNORES_EXEC | READS_OTHER_LANES),
        VReadfirstlaneB32 => VECTOR.with(READS_OTHER_LANES),
        VPermlane16B32 | VPermlane16VarB32 | VPermlane64B32 | VPermlanex16B32 | VPermlanex16VarB32
            => VECTOR.with(READS_OTHER_LANES | READS_RESULT),
        VPermlane16SwapB32 | VPermlane32SwapB32 => VECTOR.with(READS_OTHER_LANES | READS_RESULT | WRITES_SOURCE),
        VSwaprelB32 => VECTOR.with(INDEXES_REGISTERS | READS_M0 | READS_RESULT | WRITES_SOURCE),
        VMovreldB32 | VMovrelsd2B32 | VMovrelsdB32 => VECTOR.with(INDEXES_REGISTERS | READS_M0 | READS_RESULT),
        VMovrelsB32 => VECTOR.with(INDEXES_REGISTERS | READS_M0),
        VDot2cF32Bf16 | VDot2cF32F16 | VDot2cI32I16 | VDot4cI32I8 | VDot8cI32I4
            => VECTOR.with(IS_DOT_PRODUCT | READS_RESULT),
        VDot2Bf16Bf16 | VDot2F16F16 | VDot2F32Bf16 | VDot2F32F16 | VDot2I32I16 | VDot2U32U16 | VDot4F32Bf8Bf8
        | VDot4F32Bf8Fp8 | VDot4F32Fp8Bf8 | VDot4F32Fp8Fp8 | VDot4I32I8 | VDot4I32Iu8 | VDot4U32U8 | VDot8I32I4
        | VDot8I32Iu4 | VDot8U32U4 => VECTOR.with(IS_DOT_PRODUCT),
        VFmaMixhiF16 | VFmaMixloF16 => VECTOR.with(IS_MIXED_PRECISION | READS_RESULT),
        VFmaMixF32 => VECTOR.with(IS_MIXED_PRECISION),
        VSwapB16 | VSwapB32 => VECTOR.with(READS_RESULT | WRITES_SOURCE),
        VCvtPkBf8F32 | VCvtPkFp8F32 | VCvtPkaccumU8F32 | VCvtScalef32PkFp4Bf16 | VCvtScalef32PkFp4F16
        | VCvtScalef32PkFp4F32 | VCvtScalef32SrPkFp4Bf16 | VCvtScalef32SrPkFp4F16 | VCvtScalef32SrPkFp4F32
        | VCvtSrBf16F32 | VCvtSrBf8F32 | VCvtSrF16F32 | VCvtSrFp8F32 | VFmacDx9ZeroF32 | VFmacF16 | VFmacF32 | VFmacF64
        | VMacF16 | VMacF32 | VPkFmacF16 => VECTOR.with(READS_RESULT),
        VDivFmasF32 | VDivFmasF64 => VECTOR.with(READS_VCC),
        VCmpxClassF16 | VCmpxClassF32 | VCmpxClassF64 | VCmpxEqF16 | VCmpxEqF32 | VCmpxEqF64 | VCmpxEqI16 | VCmpxEqI32
        | VCmpxEqI64 | VCmpxEqU16 | VCmpxEqU32 | VCmpxEqU64 | VCmpxFF16 | VCmpxFF32 | VCmpxFF64 | VCmpxFI16 | VCmpxFI32
        | VCmpxFI64 | VCmpxFU16 | VCmpxFU32 | VCmpxFU64 | VCmpxGeF16 | VCmpxGeF32 | VCmpxGeF64 | VCmpxGeI16 | VCmpxGeI32
        | VCmpxGeI64 | VCmpxGeU16 | VCmpxGeU32 | VCmpxGeU64 | VCmpxGtF16 | VCmpxGtF32 | VCmpxGtF64 | VCmpxGtI16
        | VCmpxGtI32 | VCmpxGtI64 | VCmpxGtU16 | VCmpxGtU32 | VCmpxGtU64 | VCmpxLeF16 | VCmpxLeF32 | VCmpxLeF64
        | VCmpxLeI16 | VCmpxLeI32 | VCmpxLeI64 | VCmpxLeU16 | VCmpxLeU32 | VCmpxLeU64 | VCmpxLgF16 | VCmpxLgF32
        | VCmpxLgF64 | VCmpxLtF16 | VCmpxLtF32 | VCmpxLtF64 | VCmpxLtI16 | VCmpxLtI32 | VCmpxLtI64 | VCmpxLtU16
        | VCmpxLtU32 | VCmpxLtU64 | VCmpxNeI16 | VCmpxNeI32 | VCmpxNeI64 | VCmpxNeU16 | VCmpxNeU32 | VCmpxNeU64
        | VCmpxNeqF16 | VCmpxNeqF32 | VCmpxNeqF64 | VCmpxNgeF16 | VCmpxNgeF32 | VCmpxNgeF64 | VCmpxNgtF16 | VCmpxNgtF32
        | VCmpxNgtF64 | VCmpxNleF16 | VCmpxNleF32 | VCmpxNleF64 | VCmpxNlgF16 | VCmpxNlgF32 | VCmpxNlgF64 | VCmpxNltF16
        | VCmpxNltF32 | VCmpxNltF64 | VCmpxOF16 | VCmpxOF32 | VCmpxOF64 | VCmpxTI16 | VCmpxTI32 | VCmpxTI64 | VCmpxTU16
        | VCmpxTU32 | VCmpxTU64 | VCmpxTruF16 | VCmpxTruF32 | VCmpxTruF64 | VCmpxUF16 | VCmpxUF32 | VCmpxUF64
            => VECTOR.with(WRITES_EXEC),
        VMfmaF32_16x16x16Bf16 | VMfmaF32_16x16x16F16 | VMfmaF32_16x16x1_4bF32 | VMfmaF32_16x16x2bf16
        | VMfmaF32_16x16x32Bf16 | VMfmaF32_16x16x32Bf8Bf8 | VMfmaF32_16x16x32Bf8Fp8 | VMfmaF32_16x16x32F16
        | VMfmaF32_16x16x32Fp8Bf8 | VMfmaF32_16x16x32Fp8Fp8 | VMfmaF32_16x16x4_4bBf16 | VMfmaF32_16x16x4_4bF16
        | VMfmaF32_16x16x4F32 | VMfmaF32_16x16x8Xf32 | VMfmaF32_16x16x8bf16 | VMfmaF32_32x32x16Bf16
        | VMfmaF32_32x32x16Bf8Bf8 | VMfmaF32_32x32x16Bf8Fp8 | VMfmaF32_32x32x16F16 | VMfmaF32_32x32x16Fp8Bf8
        | VMfmaF32_32x32x16Fp8Fp8 | VMfmaF32_32x32x1_2bF32 | VMfmaF32_32x32x2F32 | VMfmaF32_32x32x2bf16
        | VMfmaF32_32x32x4_2bBf16 | VMfmaF32_32x32x4_2bF16 | VMfmaF32_32x32x4Xf32 | VMfmaF32_32x32x4bf16
        | VMfmaF32_32x32x8Bf16 | VMfmaF32_32x32x8F16 | VMfmaF32_4x4x1_16bF32 | VMfmaF32_4x4x2bf16
        | VMfmaF32_4x4x4_16bBf16 | VMfmaF32_4x4x4_16bF16 | VMfmaF64_16x16x4F64 | VMfmaF64_4x4x4_4bF64
        | VMfmaI32_16x16x16I8 | VMfmaI32_16x16x32I8 | VMfmaI32_16x16x4_4bI8 | VMfmaI32_16x16x64I8 | VMfmaI32_32x32x16I8
        | VMfmaI32_32x32x32I8 | VMfmaI32_32x32x4_2bI8 | VMfmaI32_32x32x8I8 | VMfmaI32_4x4x4_16bI8
        | VWmmaF32_16x16x16Bf16 | VWmmaF32_16x16x16Bf8Bf8
        | VWmmaF32_16x16x16Bf8Fp8 | VWmmaF32_16x16x16F16 | VWmmaF32_16x16x16Fp8Bf8 | VWmmaF32_16x16x16Fp8Fp8
        | VWmmaI32_16x16x16Iu4 | VWmmaI32_16x16x16Iu8 | VWmmaI32_16x16x32Iu4 => MATRIX,
        // On gfx11 each result is half of a register.
        VWmmaBf16_16x16x16Bf16 | VWmmaF16_16x16x16F16 => MATRIX.with(READS_RESULT),
        VMfmaF32_16x16x128F8f6f4 | VMfmaF32_32x32x64F8f6f4 | VMfmaScaleF32_16x16x128F8f6f4
        | VMfmaScaleF32_32x32x64F8f6f4 => MATRIX.with(CHOOSES_FORMATS),
        VSmfmacF32_16x16x128Bf8Bf8 | VSmfmacF32_16x16x128Bf8Fp8 | VSmfmacF32_16x16x128Fp8Bf8
        | VSmfmacF32_16x16x128Fp8Fp8 | VSmfmacF32_16x16x32Bf16 | VSmfmacF32_16x16x32F16 | VSmfmacF32_16x16x64Bf16
        | VSmfmacF32_16x16x64Bf8Bf8 | VSmfmacF32_16x16x64Bf8Fp8 | VSmfmacF32_16x16x64F16 | VSmfmacF32_16x16x64Fp8Bf8
        | VSmfmacF32_16x16x64Fp8Fp8 | VSmfmacF32_32x32x16Bf16 | VSmfmacF32_32x32x16F16 | VSmfmacF32_32x32x32Bf16
        | VSmfmacF32_32x32x32Bf8Bf8 | VSmfmacF32_32x32x32Bf8Fp8 | VSmfmacF32_32x32x32F16 | VSmfmacF32_32x32x32Fp8Bf8
        | VSmfmacF32_32x32x32Fp8Fp8 | VSmfmacF32_32x32x64Bf8Bf8 | VSmfmacF32_32x32x64Bf8Fp8 | VSmfmacF32_32x32x64Fp8Bf8
        | VSmfmacF32_32x32x64Fp8Fp8 | VSmfmacI32_16x16x128I8 | VSmfmacI32_16x16x64I8 | VSmfmacI32_32x32x32I8
        | VSmfmacI32_32x32x64I8 | VSwmmacBf16_16x16x32Bf16 | VSwmmacF16_16x16x32F16 | VSwmmacF32_16x16x32Bf16
        | VSwmmacF32_16x16x32Bf8Bf8 | VSwmmacF32_16x16x32Bf8Fp8 | VSwmmacF32_16x16x32F16 | VSwmmacF32_16x16x32Fp8Bf8
        | VSwmmacF32_16x16x32Fp8Fp8 | VSwmmacI32_16x16x32Iu4 | VSwmmacI32_16x16x32Iu8 | VSwmmacI32_16x16x64Iu4
            => MATRIX.with(READS_RESULT),
        VCosF16 | VCosF32 | VExpF16 | VExpF32 | VExpLegacyF32 | VLogF16 | VLogF32 | VLogLegacyF32 | VRcpF16 | VRcpF32
        | VRcpF64 | VRcpIflagF32 | VRsqF16 | VRsqF32 | VRsqF64 | VSExpF16 | VSExpF32 | VSLogF16 | VSLogF32 | VSRcpF16
        | VSRcpF32 | VSRsqF16 | VSRsqF32 | VSSqrtF16 | VSSqrtF32 | VSinF16 | VSinF32 | VSqrtF16 | VSqrtF32 | VSqrtF64
            => TRANSCENDENTAL,

        // The memory units, with no access to LDS, global or private memory.
        BufferInvl2 | BufferWbinvl1 | BufferWbinvl1Vol | DsAddGsRegRtn | DsBpermuteB32 | DsBpermuteFiB32 | DsNop
        | DsPermuteB32 | DsSubGsRegRtn | DsSwizzleB32 | SAtcProbe | SAtcProbeBuffer | SDcacheDiscard | SDcacheDiscardX2
        | SDcacheInv | SDcacheInvVol | SDcacheWb | SDcacheWbVol | SGl1Inv | SMemrealtime | SMemtime => NO_ACCESS,
        BufferInv | BufferWbl2 | GlobalInv | GlobalWb | GlobalWbinv => NO_ACCESS.with(HAS_CACHE_BITS),
        DsGwsBarrier | DsGwsInit | DsGwsSemaBr | DsGwsSemaP | DsGwsSemaReleaseAll | DsGwsSemaV
            => NO_ACCESS.with(IS_GLOBAL_SYNC | READS_M0),
        SBufferPrefetchData | SPrefetchData | SPrefetchDataPcRel | SPrefetchInst | SPrefetchInstPcRel
            => NO_ACCESS.with(IS_PREFETCH | IS_UNCOUNTED),
        BufferGl0Inv | BufferGl1Inv => NO_ACCESS.with(IS_UNCOUNTED),
        DsOrderedCount => NO_ACCESS.with(READS_M0),

        // Loads.
        BufferLoadUbyte | DsReadU8 | FlatLoadUbyte | GlobalLoadUbyte | SBufferLoadUbyte | SLoadUbyte | ScratchLoadUbyte
            => load(1),
        BufferLoadUbyteD16Hi | DsReadU8D16Hi | FlatLoadUbyteD16Hi | GlobalLoadUbyteD16Hi | ScratchLoadUbyteD16Hi
            => load(1).half(High),
        BufferLoadUbyteD16 | DsReadU8D16 | FlatLoadUbyteD16 | GlobalLoadUbyteD16 | ScratchLoadUbyteD16
            => load(1).half(Low),
        BufferLoadSbyte | DsReadI8 | FlatLoadSbyte | GlobalLoadSbyte | SBufferLoadSbyte | SLoadSbyte | ScratchLoadSbyte
            => load(1).signed(),
        BufferLoadSbyteD16Hi | DsReadI8D16Hi | FlatLoadSbyteD16Hi | GlobalLoadSbyteD16Hi | ScratchLoadSbyteD16Hi
            => load(1).signed().half(High),
        BufferLoadSbyteD16 | DsReadI8D16 | FlatLoadSbyteD16 | GlobalLoadSbyteD16 | ScratchLoadSbyteD16
            => load(1).signed().half(Low),
        GlobalLoadLdsSbyte | ScratchLoadLdsSbyte => load(1).signed().with(READS_M0),
        GlobalLoadLdsUbyte | ScratchLoadLdsUbyte => load(1).with(READS_M0),
        BufferLoadUshort | DsReadU16 | FlatLoadUshort | GlobalLoadUshort | SBufferLoadUshort | SLoadUshort
        | ScratchLoadUshort => load(2),
        BufferLoadShortD16Hi | DsReadU16D16Hi | FlatLoadShortD16Hi | GlobalLoadShortD16Hi | ScratchLoadShortD16Hi
            => load(2).half(High),
        BufferLoadShortD16 | DsReadU16D16 | FlatLoadShortD16 | GlobalLoadShortD16 | ScratchLoadShortD16
            => load(2).half(Low),
        BufferLoadSshort | DsReadI16 | FlatLoadSshort | GlobalLoadSshort | SBufferLoadSshort | SLoadSshort
        | ScratchLoadSshort => load(2).signed(),
        GlobalLoadLdsSshort | ScratchLoadLdsSshort => load(2).signed().with(READS_M0),
        GlobalLoadLdsUshort | ScratchLoadLdsUshort => load(2).with(READS_M0),
        BufferLoadDword | DsReadB32 | FlatLoadDword | GlobalLoadAddtidB32 | GlobalLoadDword | SBufferLoadDword
        | SLoadDword | ScratchLoadDword => load(4),
        DsRead2B32 => load(4).pair(1),
        DsRead2st64B32 => load(4).pair(64),
        DsReadAddtidB32 | GlobalLoadLdsDword | ScratchLoadLdsDword => load(4).with(READS_M0),
        BufferLoadDwordx2 | DsReadB64 | FlatLoadDwordx2 | GlobalLoadDwordx2 | SBufferLoadDwordx2 | SLoadDwordx2
        | ScratchLoadDwordx2 => load(8),
        DsRead2B64 => load(8).pair(1),
        DsRead2st64B64 => load(8).pair(64),
        BufferLoadDwordx3 | DsReadB96 | FlatLoadDwordx3 | GlobalLoadDwordx3 | SBufferLoadDwordx3 | SLoadDwordx3
        | ScratchLoadDwordx3 => load(12),
        GlobalLoadLdsDwordx3 => load(12).with(READS_M0),
        BufferLoadDwordx4 | DsReadB128 | FlatLoadDwordx4 | GlobalLoadDwordx4 | SBufferLoadDwordx4 | SLoadDwordx4
        | ScratchLoadDwordx4 => load(16),
        GlobalLoadLdsDwordx4 => load(16).with(READS_M0),
        SBufferLoadDwordx8 | SLoadDwordx8 => load(32),
        SBufferLoadDwordx16 | SLoadDwordx16 => load(64),
        DsReadB64TrB4 => transposing_load(8, 4),
        DsReadB64TrB8 | GlobalLoadTrB64 => transposing_load(8, 8),
        DsReadB64TrB16 => transposing_load(8, 16),
        DsReadB96TrB6 => transposing_load(12, 6),
        GlobalLoadTrB128 => transposing_load(16, 16),

        // Stores.
        BufferStoreByte | DsWriteB8 | FlatStoreByte | GlobalStoreByte | ScratchStoreByte => store(1),
        BufferStoreByteD16Hi | DsWriteB8D16Hi | FlatStoreByteD16Hi | GlobalStoreByteD16Hi | ScratchStoreByteD16Hi
            => store(1).half(High),
        BufferStoreShort | DsWriteB16 | FlatStoreShort | GlobalStoreShort | ScratchStoreShort => store(2),
        BufferStoreShortD16Hi | DsWriteB16D16Hi | FlatStoreShortD16Hi | GlobalStoreShortD16Hi | ScratchStoreShortD16Hi
            => store(2).half(High),
        BufferStoreDword | DsWriteB32 | FlatStoreDword | GlobalStoreAddtidB32 | GlobalStoreDword | SBufferStoreDword
        | SStoreDword | ScratchStoreDword => store(4),
        DsWrite2B32 => store(4).pair(1),
        DsWrite2st64B32 => store(4).pair(64),
        DsWriteAddtidB32 => store(4).with(READS_M0),
        BufferStoreDwordx2 | DsWriteB64 | FlatStoreDwordx2 | GlobalStoreDwordx2 | SBufferStoreDwordx2 | SStoreDwordx2
        | ScratchStoreDwordx2 => store(8),
        DsWrite2B64 => store(8).pair(1),
        DsWrite2st64B64 => store(8).pair(64),
        BufferStoreDwordx3 | DsWriteB96 | FlatStoreDwordx3 | GlobalStoreDwordx3 | ScratchStoreDwordx3 => store(12),
        BufferStoreDwordx4 | DsWriteB128 | FlatStoreDwordx4 | GlobalStoreDwordx4 | SBufferStoreDwordx4 | SStoreDwordx4
        | ScratchStoreDwordx4 => store(16),

        // Atomics.
        BufferAtomicAddF32 | DsAddF32 | DsAddRtnF32 | FlatAtomicAddF32 | GlobalAtomicAddF32 => atomic(Add, Float, 4),
        BufferAtomicAddF64 | DsAddF64 | DsAddRtnF64 | FlatAtomicAddF64 | GlobalAtomicAddF64 => atomic(Add, Float, 8),
        BufferAtomicPkAddBf16 | DsPkAddBf16 | DsPkAddRtnBf16 | FlatAtomicPkAddBf16 | GlobalAtomicPkAddBf16
            => atomic(Add, PackedBf16, 4),
        BufferAtomicPkAddF16 | DsPkAddF16 | DsPkAddRtnF16 | FlatAtomicPkAddF16 | GlobalAtomicPkAddF16
            => atomic(Add, PackedF16, 4),
        BufferAtomicAdd | DsAddRtnU32 | DsAddU32 | FlatAtomicAdd | GlobalAtomicAdd | SAtomicAdd | SBufferAtomicAdd
            => atomic(Add, Unsigned, 4),
        BufferAtomicAddX2 | DsAddRtnU64 | DsAddU64 | FlatAtomicAddX2 | GlobalAtomicAddX2 | SAtomicAddX2
        | SBufferAtomicAddX2 => atomic(Add, Unsigned, 8),
        BufferAtomicAnd | DsAndB32 | DsAndRtnB32 | FlatAtomicAnd | GlobalAtomicAnd | SAtomicAnd | SBufferAtomicAnd
            => atomic(And, Unsigned, 4),
        BufferAtomicAndX2 | DsAndB64 | DsAndRtnB64 | FlatAtomicAndX2 | GlobalAtomicAndX2 | SAtomicAndX2
        | SBufferAtomicAndX2 => atomic(And, Unsigned, 8),
        BufferAtomicCmpswapF32 | DsCmpstoreF32 | DsCmpstoreRtnF32 | FlatAtomicCmpswapF32 | GlobalAtomicCmpswapF32
            => atomic(CompareSwap, Float, 4),
        DsCmpstF32 | DsCmpstRtnF32 => atomic(CompareSwap, Float, 4).with(COMPARES_FIRST),
        DsCmpstoreF64 | DsCmpstoreRtnF64 => atomic(CompareSwap, Float, 8),
        DsCmpstF64 | DsCmpstRtnF64 => atomic(CompareSwap, Float, 8).with(COMPARES_FIRST),
        BufferAtomicCmpswap | DsCmpstoreB32 | DsCmpstoreRtnB32 | FlatAtomicCmpswap | GlobalAtomicCmpswap
        | SAtomicCmpswap | SBufferAtomicCmpswap => atomic(CompareSwap, Unsigned, 4),
        DsCmpstB32 | DsCmpstRtnB32 => atomic(CompareSwap, Unsigned, 4).with(COMPARES_FIRST),
        BufferAtomicCmpswapX2 | DsCmpstoreB64 | DsCmpstoreRtnB64 | FlatAtomicCmpswapX2 | GlobalAtomicCmpswapX2
        | SAtomicCmpswapX2 | SBufferAtomicCmpswapX2 => atomic(CompareSwap, Unsigned, 8),
        DsCmpstB64 | DsCmpstRtnB64 => atomic(CompareSwap, Unsigned, 8).with(COMPARES_FIRST),
        BufferAtomicCondSubU32 | DsCondSubRtnU32 | DsCondSubU32 | FlatAtomicCondSubU32 | GlobalAtomicCondSubU32
            => atomic(CondSub, Unsigned, 4),
        BufferAtomicDec | DsDecRtnU32 | DsDecU32 | FlatAtomicDec | GlobalAtomicDec | SAtomicDec | SBufferAtomicDec
            => atomic(Dec, Unsigned, 4),
        BufferAtomicDecX2 | DsDecRtnU64 | DsDecU64 | FlatAtomicDecX2 | GlobalAtomicDecX2 | SAtomicDecX2
        | SBufferAtomicDecX2 => atomic(Dec, Unsigned, 8),
        BufferAtomicInc | DsIncRtnU32 | DsIncU32 | FlatAtomicInc | GlobalAtomicInc | SAtomicInc | SBufferAtomicInc
            => atomic(Inc, Unsigned, 4),
        BufferAtomicIncX2 | DsIncRtnU64 | DsIncU64 | FlatAtomicIncX2 | GlobalAtomicIncX2 | SAtomicIncX2
        | SBufferAtomicIncX2 => atomic(Inc, Unsigned, 8),
        DsMskorB32 | DsMskorRtnB32 => atomic(MaskOr, Unsigned, 4),
        DsMskorB64 | DsMskorRtnB64 => atomic(MaskOr, Unsigned, 8),
        BufferAtomicMaxF32 | DsMaxF32 | DsMaxRtnF32 | FlatAtomicMaxF32 | GlobalAtomicMaxF32 => atomic(Max, Float, 4),
        BufferAtomicMaxF64 | DsMaxF64 | DsMaxRtnF64 | FlatAtomicMaxF64 | GlobalAtomicMaxF64 => atomic(Max, Float, 8),
        BufferAtomicSmax | DsMaxI32 | DsMaxRtnI32 | FlatAtomicSmax | GlobalAtomicSmax | SAtomicSmax | SBufferAtomicSmax
            => atomic(Max, Signed, 4),
        BufferAtomicSmaxX2 | DsMaxI64 | DsMaxRtnI64 | FlatAtomicSmaxX2 | GlobalAtomicSmaxX2 | SAtomicSmaxX2
        | SBufferAtomicSmaxX2 => atomic(Max, Signed, 8),
        BufferAtomicUmax | DsMaxRtnU32 | DsMaxU32 | FlatAtomicUmax | GlobalAtomicUmax | SAtomicUmax | SBufferAtomicUmax
            => atomic(Max, Unsigned, 4),
        BufferAtomicUmaxX2 | DsMaxRtnU64 | DsMaxU64 | FlatAtomicUmaxX2 | GlobalAtomicUmaxX2 | SAtomicUmaxX2
        | SBufferAtomicUmaxX2 => atomic(Max, Unsigned, 8),
        BufferAtomicMinF32 | DsMinF32 | DsMinRtnF32 | FlatAtomicMinF32 | GlobalAtomicMinF32 => atomic(Min, Float, 4),
        BufferAtomicMinF64 | DsMinF64 | DsMinRtnF64 | FlatAtomicMinF64 | GlobalAtomicMinF64 => atomic(Min, Float, 8),
        BufferAtomicSmin | DsMinI32 | DsMinRtnI32 | FlatAtomicSmin | GlobalAtomicSmin | SAtomicSmin | SBufferAtomicSmin
            => atomic(Min, Signed, 4),
        BufferAtomicSminX2 | DsMinI64 | DsMinRtnI64 | FlatAtomicSminX2 | GlobalAtomicSminX2 | SAtomicSminX2
        | SBufferAtomicSminX2 => atomic(Min, Signed, 8),
        BufferAtomicUmin | DsMinRtnU32 | DsMinU32 | FlatAtomicUmin | GlobalAtomicUmin | SAtomicUmin | SBufferAtomicUmin
            => atomic(Min, Unsigned, 4),
        BufferAtomicUminX2 | DsMinRtnU64 | DsMinU64 | FlatAtomicUminX2 | GlobalAtomicUminX2 | SAtomicUminX2
        | SBufferAtomicUminX2 => atomic(Min, Unsigned, 8),
        BufferAtomicOr | DsOrB32 | DsOrRtnB32 | FlatAtomicOr | GlobalAtomicOr | SAtomicOr | SBufferAtomicOr
            => atomic(Or, Unsigned, 4),
        BufferAtomicOrX2 | DsOrB64 | DsOrRtnB64 | FlatAtomicOrX2 | GlobalAtomicOrX2 | SAtomicOrX2 | SBufferAtomicOrX2
            => atomic(Or, Unsigned, 8),
        DsRsubRtnU32 | DsRsubU32 => atomic(ReverseSub, Unsigned, 4),
        DsRsubRtnU64 | DsRsubU64 => atomic(ReverseSub, Unsigned, 8),
        BufferAtomicSub | DsSubRtnU32 | DsSubU32 | FlatAtomicSub | GlobalAtomicSub | SAtomicSub | SBufferAtomicSub
            => atomic(Sub, Unsigned, 4),
        BufferAtomicSubX2 | DsSubRtnU64 | DsSubU64 | FlatAtomicSubX2 | GlobalAtomicSubX2 | SAtomicSubX2
        | SBufferAtomicSubX2 => atomic(Sub, Unsigned, 8),
        BufferAtomicCsubU32 | DsSubClampRtnU32 | DsSubClampU32 | FlatAtomicCsubU32 | GlobalAtomicCsubU32
            => atomic(SubClamp, Unsigned, 4),
        BufferAtomicSwap | DsWrxchgRtnB32 | FlatAtomicSwap | GlobalAtomicSwap | SAtomicSwap | SBufferAtomicSwap
            => atomic(Swap, Unsigned, 4),
        DsWrxchg2RtnB32 => atomic(Swap, Unsigned, 4).pair(1),
        DsWrxchg2st64RtnB32 => atomic(Swap, Unsigned, 4).pair(64),
        BufferAtomicSwapX2 | DsWrxchgRtnB64 | FlatAtomicSwapX2 | GlobalAtomicSwapX2 | SAtomicSwapX2
        | SBufferAtomicSwapX2 => atomic(Swap, Unsigned, 8),
        DsWrxchg2RtnB64 => atomic(Swap, Unsigned, 8).pair(1),
        DsWrxchg2st64RtnB64 => atomic(Swap, Unsigned, 8).pair(64),
        DsWrapRtnB32 => atomic(Wrap, Unsigned, 4),
        BufferAtomicXor | DsXorB32 | DsXorRtnB32 | FlatAtomicXor | GlobalAtomicXor | SAtomicXor | SBufferAtomicXor
            => atomic(Xor, Unsigned, 4),
        BufferAtomicXorX2 | DsXorB64 | DsXorRtnB64 | FlatAtomicXorX2 | GlobalAtomicXorX2 | SAtomicXorX2
        | SBufferAtomicXorX2 => atomic(Xor, Unsigned, 8),

        // Accesses whose extent the instruction does not give.
        BufferLoadFormatX | BufferLoadFormatXy | BufferLoadFormatXyz | BufferLoadFormatXyzw | GlobalLoadBlock
        | SScratchLoadDword | SScratchLoadDwordx2 | SScratchLoadDwordx4 | ScratchLoadBlock | TbufferLoadFormatX
        | TbufferLoadFormatXy | TbufferLoadFormatXyz | TbufferLoadFormatXyzw => IRREGULAR_LOAD,
        BufferLoadFormatD16HiX | BufferLoadFormatD16X | BufferLoadFormatD16Xy | BufferLoadFormatD16Xyz
        | BufferLoadFormatD16Xyzw | TbufferLoadFormatD16X | TbufferLoadFormatD16Xy | TbufferLoadFormatD16Xyz
        | TbufferLoadFormatD16Xyzw => IRREGULAR_LOAD.with(READS_RESULT),
        BufferStoreFormatD16HiX | BufferStoreFormatD16X | BufferStoreFormatD16Xy | BufferStoreFormatD16Xyz
        | BufferStoreFormatD16Xyzw | BufferStoreFormatX | BufferStoreFormatXy | BufferStoreFormatXyz
        | BufferStoreFormatXyzw | DsBvhStackPush4Pop1RtnB32 | DsBvhStackPush8Pop1RtnB32 | DsBvhStackPush8Pop2RtnB64
        | DsBvhStackRtnB32 | DsCondxchg32RtnB64 | GlobalStoreBlock | SScratchStoreDword | SScratchStoreDwordx2
        | SScratchStoreDwordx4 | ScratchStoreBlock | TbufferStoreFormatD16X | TbufferStoreFormatD16Xy
        | TbufferStoreFormatD16Xyz | TbufferStoreFormatD16Xyzw | TbufferStoreFormatX | TbufferStoreFormatXy
        | TbufferStoreFormatXyz | TbufferStoreFormatXyzw => IRREGULAR_STORE,
        GlobalAtomicOrderedAddB64 => IRREGULAR_STORE.with(IS_IRREGULAR_ATOMIC),
        BufferStoreLdsDword | DsAppend | DsConsume => IRREGULAR_STORE.with(READS_M0),
    }
}
