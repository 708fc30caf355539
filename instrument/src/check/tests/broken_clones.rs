//! Real clones, each damaged in one place.

use consan_isa::{Class, Descriptor, Flow, Format, Inst, Op, Operand, Reg, decode, encode};

use super::{compile, targets};
use crate::check::{Candidate, FaultKind, Original, check};
use crate::object::CodeObject;
use crate::{Options, Origin, Outcome, rewrite};

const LOAD_BASE: u64 = 0x7f12_3456_0000;
/// It has a value in each register and in SCC, so its probes must borrow both kinds.
const FULL: &str = "every_register";
const SPARSE: &str = "skipped_store";

struct Subject<'a> {
    original: Original<'a>,
    descriptor: Descriptor,
    insts: Vec<(Inst, Origin)>,
}

fn on_each_target(kernel: &str, test: impl Fn(&Subject)) {
    for target in targets() {
        let bytes = compile("conformance/registers.hip", target, "");
        let object = CodeObject::parse(&bytes).unwrap();
        let kernel = object.kernels().iter().find(|own| own.name == kernel).unwrap();
        let options = Options {
            checks_global: false,
            checks_barriers: false,
            load_base: LOAD_BASE,
            ticket_counter: 0x7f00_0000_1000,
            private_bytes: 0,
            workgroup_size: 128,
            is_cooperative: false,
            has_layers: true,
        };
        let Outcome::Cloned(rewritten) = rewrite(&object, kernel, &options).unwrap() else { panic!("no clone") };
        let clone = CodeObject::parse(&rewritten.elf).unwrap();
        let descriptor = Descriptor::parse(target, &clone.kernels()[0].descriptor).unwrap();
        let code = clone.code_at(clone.kernels()[0].entry).unwrap();
        let inst_at = |offset: u32| decode(target, descriptor.wave_size, &code[offset as usize..]).unwrap();
        let own = Descriptor::parse(target, &kernel.descriptor).unwrap();
        let subject = Subject {
            original: Original {
                object: &object,
                descriptor: own,
                entry: kernel.entry,
                load_base: LOAD_BASE,
                private_bytes: own.private_bytes,
            },
            descriptor,
            insts: rewritten.origins.iter().map(|&(offset, origin)| (inst_at(offset), origin)).collect(),
        };
        println!("{} on {target}", kernel.name);
        assert_eq!(subject.verdict(subject.descriptor, None), None);
        test(&subject);
    }
}

impl Subject<'_> {
    /// With one instruction replaced. What that leaves of its size is filled with `s_sleep 0`, one word each.
    fn verdict(&self, descriptor: Descriptor, change: Option<(usize, Option<Inst>)>) -> Option<FaultKind> {
        let filler = Inst::new(descriptor.target, descriptor.wave_size, Op::SSleep, &[Operand::Imm(0)]).unwrap();
        let (mut code, mut origins) = (Vec::new(), Vec::new());
        for (index, &(inst, origin)) in self.insts.iter().enumerate() {
            let end = code.len() + usize::from(inst.size);
            let mut next =
                change.filter(|(at, _)| *at == index).map_or(Some(inst), |(_, new)| new).map(|new| (new, origin));
            while code.len() < end {
                let (inst, origin) = next.take().unwrap_or((filler, Origin::Probe));
                origins.push((code.len() as u32, origin));
                encode(&inst, &mut code).unwrap();
            }
        }
        check(&self.original, &Candidate { descriptor, code: &code, origins: &origins }).err().map(|fault| fault.kind)
    }

    /// Changes each chosen instruction in turn, or removes it where `change` gives nothing.
    fn verdicts(
        &self,
        choose: impl Fn(&Inst, Origin) -> bool,
        change: impl Fn(Inst) -> Option<Inst>,
    ) -> Vec<(String, Option<FaultKind>)> {
        const MOST: usize = 24;
        let chosen = self.insts.iter().enumerate().filter(|(_, (inst, origin))| choose(inst, *origin)).take(MOST);
        let verdict = |(index, &(inst, _)): (usize, &(Inst, _))| {
            (format!("{index}: {inst}"), self.verdict(self.descriptor, Some((index, change(inst)))))
        };
        let verdicts: Vec<_> = chosen.map(verdict).collect();
        assert!(!verdicts.is_empty(), "no instruction was chosen");
        verdicts
    }
}

macro_rules! assert_each {
    ($verdicts:expr, $kind:pat) => {
        for (inst, verdict) in $verdicts {
            assert!(matches!(verdict, Some($kind)), "{inst}: {verdict:?}");
        }
    };
}

macro_rules! assert_some {
    ($verdicts:expr, $kind:pat) => {
        let verdicts = $verdicts;
        assert!(verdicts.iter().any(|(_, verdict)| matches!(verdict, Some($kind))), "{verdicts:?}");
    };
}

fn removed(_: Inst) -> Option<Inst> {
    None
}

fn with_operand(number: usize, operand: impl Fn(Operand) -> Operand) -> impl Fn(Inst) -> Option<Inst> {
    move |mut inst| {
        inst.operands_mut()[number] = operand(inst.operands()[number]);
        Some(inst)
    }
}

#[test]
fn a_changed_or_missing_instruction_is_found() {
    on_each_target(SPARSE, |clone| {
        let is_alu = |inst: &Inst, origin| matches!(origin, Origin::Copy(_)) && inst.class() == Class::Valu;
        assert_each!(clone.verdicts(is_alu, with_operand(0, |_| Reg::vector(99, 1).into())), FaultKind::Changed(_));
        assert_each!(clone.verdicts(is_alu, removed), FaultKind::Flow);
        let is_wait = |inst: &Inst, origin| matches!(origin, Origin::Copy(_)) && inst.wait().is_some();
        assert_each!(clone.verdicts(is_wait, removed), FaultKind::Flow);
    });
}

#[test]
fn a_misdirected_branch_is_found() {
    on_each_target(SPARSE, |clone| {
        let is_branch = |inst: &Inst, origin| {
            matches!((inst.flow(), origin), (Flow::ConditionalBranch { .. }, Origin::Redirected(_)))
        };
        assert_each!(clone.verdicts(is_branch, with_operand(0, |_| Operand::Imm(0))), FaultKind::Flow);
        assert_each!(
            clone.verdicts(is_branch, |inst| Some(
                Inst::new(inst.target, inst.wave_size, Op::SCbranchVccz, inst.operands()).unwrap()
            )),
            FaultKind::Changed(_)
        );
    });
}

#[test]
fn a_missing_save_or_restore_is_found() {
    on_each_target(FULL, |clone| {
        let probes = |op| move |inst: &Inst, origin| origin == Origin::Probe && inst.op == op;
        for op in [Op::VWritelaneB32, Op::VReadlaneB32, Op::ScratchStoreDword, Op::ScratchLoadDword, Op::SCselectB32] {
            assert_some!(clone.verdicts(probes(op), removed), FaultKind::NotRestored(_));
        }
        assert_each!(
            clone.verdicts(probes(Op::SCmpLgU32), removed).into_iter().take(2),
            FaultKind::NotRestored(Reg::SCC)
        );
        let inverts = |inst: &Inst, origin| origin == Origin::Probe && matches!(inst.op, Op::SNotB32 | Op::SNotB64);
        assert_each!(clone.verdicts(inverts, removed), FaultKind::NotRestored(_));
    });
    on_each_target(SPARSE, |clone| {
        let restores_exec = |inst: &Inst, origin| {
            let exec = Reg::exec(inst.wave_size).into();
            origin == Origin::Probe && matches!(inst.operands(), [to, Operand::Reg(_)] if *to == exec)
        };
        assert_each!(clone.verdicts(restores_exec, removed), FaultKind::NotRestored(Reg::EXEC_LO | Reg::EXEC_HI));
        if clone.insts.iter().any(|(inst, _)| inst.op == Op::SSetvskip) {
            let restores_mode = |inst: &Inst, origin| origin == Origin::Probe && inst.op == Op::SSetregB32;
            assert_each!(clone.verdicts(restores_mode, removed), FaultKind::ModeNotRestored);
        }
    });
}

#[test]
fn a_probe_that_takes_a_register_of_the_program_is_found() {
    on_each_target(SPARSE, |clone| {
        let moves = |inst: &Inst, origin| origin == Origin::Probe && inst.op == Op::VWritelaneB32;
        assert_each!(clone.verdicts(moves, with_operand(0, |_| Reg::vector(1, 1).into())), FaultKind::NotRestored(_));
        assert_each!(clone.verdicts(moves, with_operand(0, |_| Reg::vector(200, 1).into())), FaultKind::Unallocated(_));
        let stores = |inst: &Inst, origin| origin == Origin::Probe && inst.op == Op::GlobalStoreDword;
        assert_each!(clone.verdicts(stores, with_operand(2, |_| Reg::scalar(0, 2).into())), FaultKind::StrayStore);
    });
}

#[test]
fn a_vgpr_is_dead_only_if_all_its_lanes_are_and_no_load_awaits_it() {
    on_each_target("some_dead_registers", |clone| {
        let writes = |inst: &Inst, origin| origin == Origin::Probe && inst.op == Op::VWritelaneB32;
        let mut probes = clone.insts.iter().filter(|(inst, origin)| writes(inst, *origin));
        assert!(probes.all(|(inst, _)| matches!(inst.writes()[0].index, 3 | 12..18)));
        let takes = |index| clone.verdicts(writes, with_operand(0, move |_| Reg::vector(index, 1).into()));
        assert_each!(takes(4), FaultKind::NotRestored(_));
        assert_each!(takes(20), FaultKind::NotRestored(_));
    });
    on_each_target("dead_registers_await_loads", |clone| {
        let waits = |inst: &Inst, origin| origin == Origin::Probe && inst.wait().is_some();
        assert_some!(clone.verdicts(waits, removed), FaultKind::InFlight(_));
    });
}

#[test]
fn a_missing_wait_is_found() {
    on_each_target(FULL, |clone| {
        for part in [Origin::Entry, Origin::Probe, Origin::Refill] {
            let waits = |inst: &Inst, origin| origin == part && inst.wait().is_some();
            assert_some!(clone.verdicts(waits, removed), FaultKind::InFlight(_));
        }
    });
}

#[test]
fn a_missing_wait_state_is_found() {
    on_each_target(FULL, |clone| {
        let is_added = |origin| !matches!(origin, Origin::Copy(_));
        // In wave32, gfx11's probes need none.
        let hazards = clone.descriptor.target.facts().hazards;
        if hazards.sgpr_read {
            let waits = |inst: &Inst, origin| is_added(origin) && inst.alu_wait().is_some();
            assert_some!(clone.verdicts(waits, removed), FaultKind::Unsettled(_));
        }
        if hazards.wait_states {
            let nops = |inst: &Inst, origin| is_added(origin) && inst.op == Op::SNop;
            assert_some!(clone.verdicts(nops, removed), FaultKind::TooSoon(_));
        }
    });
}

#[test]
fn a_wrong_initial_register_is_found() {
    on_each_target(SPARSE, |clone| {
        let arguments = clone.original.descriptor.sgpr_layout().get(consan_isa::SgprInput::KernargPointer).unwrap();
        let restores = |inst: &Inst, origin| {
            let masks_ids = inst.op == Op::VAndB32 && inst.results() == [Reg::vector(0, 1).into()];
            origin == Origin::Entry
                && (masks_ids || inst.format == Format::Sop1 && inst.results() == [arguments.into()])
        };
        // The probes' own registers come later.
        assert_each!(clone.verdicts(restores, removed).into_iter().take(2), FaultKind::WrongInput(_));
    });
}

#[test]
fn a_y_index_that_takes_in_z_is_found() {
    on_each_target("layers_share_a_row", |clone| {
        if !clone.original.descriptor.has_unmasked_workgroup_y() {
            return assert!(!clone.insts.iter().any(|(_, origin)| matches!(origin, Origin::Renamed(_))));
        }
        let masks = |inst: &Inst, origin| origin == Origin::Entry && inst.reads().overlaps(Reg::WORKGROUP_Y_AND_Z);
        assert_some!(clone.verdicts(masks, with_operand(2, |_| Operand::Literal(!0))), FaultKind::WrongInput(_));
        let as_before = |mut inst: Inst| {
            let stand_in = Operand::from(Reg::scalar(104, 1));
            *inst.operands_mut().iter_mut().find(|own| **own == stand_in).unwrap() = Reg::WORKGROUP_Y_AND_Z.into();
            Some(inst)
        };
        assert_each!(
            clone.verdicts(|_, origin| matches!(origin, Origin::Renamed(_)), as_before),
            FaultKind::WrongInput(_)
        );
    });
}

#[test]
fn expert_scheduling_is_dropped_and_found() {
    on_each_target("schedules_itself", |clone| {
        if !clone.descriptor.target.facts().hazards.expert_scheduling {
            return;
        }
        assert!(!clone.insts.iter().any(|(inst, _)| inst.sets_scheduling_mode()));
        let sets_mode = |inst: Inst| {
            let operands = [Operand::Imm(26 | 1 << 11), Reg::scalar(0, 1).into()];
            Some(Inst::new(inst.target, inst.wave_size, Op::SSetregB32, &operands).unwrap())
        };
        let is_added = |inst: &Inst, origin| origin == Origin::Probe && inst.op == Op::VWritelaneB32;
        assert_each!(clone.verdicts(is_added, sets_mode), FaultKind::ExpertScheduling);
    });
}

#[test]
fn a_descriptor_that_does_not_suit_is_found() {
    on_each_target(FULL, |clone| {
        let with = |change: &dyn Fn(&mut Descriptor)| {
            let mut descriptor = clone.descriptor;
            change(&mut descriptor);
            clone.verdict(descriptor, None)
        };
        assert_eq!(with(&|descriptor| descriptor.lds_bytes += 4), Some(FaultKind::Descriptor("LDS size")));
        assert_eq!(with(&|descriptor| descriptor.vgprs -= 8), Some(FaultKind::Descriptor("VGPR count")));
        assert_eq!(with(&|descriptor| descriptor.private_bytes -= 4), Some(FaultKind::StrayStore));
    });
}
