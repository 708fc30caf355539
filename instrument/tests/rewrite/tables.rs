//! A kernel's site table holds what its code calls for, and no more.

use consan_harness::{Build, TARGETS};
use consan_instrument::object::CodeObject;
use consan_instrument::{Outcome, rewrite};
use consan_trace::table::{Access, KernelTable, Operation, Step};

use crate::options;

/// Calls `check` with the kernel's table on each target, and whether it was cloned.
fn on_each_target(name: &str, checks_global: bool, check: impl Fn(&KernelTable, bool)) {
    for target in TARGETS {
        let path = Build::fixture("rewriter/analysis.hip").target(target).code_object().compile();
        let bytes = std::fs::read(path).unwrap();
        let object = CodeObject::parse(&bytes).unwrap();
        let kernel = object.kernels().iter().find(|kernel| kernel.name == name).unwrap();
        println!("{name} on {target}");
        match rewrite(&object, kernel, &options(checks_global)).unwrap() {
            Outcome::NothingToCheck(table) => check(&table, false),
            Outcome::Cloned(clone) => check(&clone.table, true),
        }
    }
}

fn steps(table: &KernelTable) -> impl Iterator<Item = &Step> {
    table.runs.iter().flat_map(|run| &run.steps)
}

fn accesses(table: &KernelTable) -> impl Iterator<Item = &Access> {
    steps(table).filter_map(|step| if let Step::Access(access) = step { Some(access) } else { None })
}

#[test]
fn a_kernel_is_cloned_only_if_it_touches_the_checked_memory() {
    on_each_target("global_only", false, |table, is_cloned| assert!(!is_cloned && table.sites.is_empty()));
    on_each_target("global_only", true, |table, is_cloned| assert!(is_cloned && table.coverage.instrumented == 2));
}

#[test]
fn barriers_alone_need_neither_tickets_nor_counters() {
    on_each_target("barriers_only", false, |table, _| {
        assert_eq!(accesses(table).count(), 2);
        assert!(!table.has_tickets);
        assert!(!steps(table).any(|step| matches!(step, Step::Issue(_) | Step::Wait { .. })));
    });
}

#[test]
fn every_copy_of_a_spinning_load_polls_and_stores_take_tickets() {
    on_each_target("spins", false, |table, _| {
        assert!(accesses(table).any(|access| access.operation == Operation::Read));
        for access in accesses(table) {
            assert_eq!(access.intent.is_poll, access.operation == Operation::Read);
            assert!(access.tickets.is_some());
        }
    });
}

#[test]
fn a_load_whose_address_moves_is_no_poll() {
    for name in ["searches", "chases_pointers"] {
        on_each_target(name, false, |table, _| assert!(accesses(table).all(|access| !access.intent.is_poll)));
    }
}

#[test]
fn atomics_that_return_nothing_need_no_tickets() {
    on_each_target("counts_without_reading", false, |table, _| assert!(!table.has_tickets));
}
